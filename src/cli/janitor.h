/*
 * A process that cleans up if we die without warning. That is common: it is how most libraries
 * enforce a timeout on a program that they run.
 */
#pragma once

#include "base/error.h"

/* Start from {0}. */
struct janitor {
    pid_t pid;    /* set it to 0 to have the janitor do its work once we have gone */
    int lifeline; /* the janitor's end reads as ended when we have */
};

/* Forks, so only before there are threads. `work` runs at once, and waits on `lifeline` itself. */
MUST_USE bool janitor_hire(struct janitor *out, void (*work)(int lifeline, void *context),
                           void *context, struct error *err);
#define autojanitor __attribute__((cleanup(janitor_dismiss)))
void janitor_dismiss(struct janitor *janitor);
