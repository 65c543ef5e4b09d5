/* The workers' drafts, in memory that the agent shares, so that none outlives its worker. */
#pragma once

#include "base/draft.h"

enum {
    DRAFTS_MAX = 512
};

/* NULL if all are taken. */
struct draft *drafts_claim(void);
void drafts_release(struct draft *draft);

/* Ahead of a capture, whose disk may be booted without this memory: lists the drafts on the disk.
 */
void drafts_note(void);
/* At boot: removes what that list names. */
void drafts_sweep(void);
