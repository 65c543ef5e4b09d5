/* Reaching a sandbox on the data plane, with its id and a token of its own instead of a key. */
#pragma once

#include "control/control.h"

enum {
    ENTRY_TOKEN_ID_DIGITS = 32
};

enum entry_token {
    ENTRY_AGENT,   /* commands and files */
    ENTRY_TRAFFIC, /* its private ports */
};

/*
 * Follows from the id and the server's key, so it outlasts a pause, and no fork inherits it. It
 * begins with the id's digits, for clients that send nothing else to tell the sandbox by.
 */
void control_entry_token(const struct control *control, const char *sandbox_id,
                         enum entry_token kind, char out[TOKEN_SIZE]);
/* In constant time. `token` may be NULL. */
bool control_entry_token_fits(const struct control *control, const char *sandbox_id,
                              enum entry_token kind, const char *token);

/* Of any organisation, for which `owner` then stands: check a token before using that. */
MUST_USE bool control_find_sandbox(struct control *control, const char *id, struct sandbox *out,
                                   struct caller *owner, struct error *err);
