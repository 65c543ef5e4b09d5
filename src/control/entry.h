/* Reaching a sandbox on the data plane, with its id and a token of its own instead of a key. */
#pragma once

#include "control/control.h"

enum {
    ENTRY_TOKEN_ID_DIGITS = 32,
    ENTRY_SEARCHED_MAX = 20000, /* the newest sandboxes */
    ENTRY_SEARCHES_MAX = 64,    /* one runs, and the others wait for it */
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

typedef bool entry_token_test(const void *context, const char *token);

/*
 * Finds the sandbox whose ENTRY_AGENT token passes, or is ERR_NOT_FOUND. Anybody can cause a
 * search, so all of them together get one core, and too many at once are ERR_LIMIT.
 */
MUST_USE bool control_search_entry_tokens(struct control *control, entry_token_test *passes,
                                          const void *context, char sandbox_id[ID_SIZE],
                                          struct error *err);

/* Of any organisation, for which `owner` then stands: check a token before using that. */
MUST_USE bool control_find_sandbox(struct control *control, const char *id, struct sandbox *out,
                                   struct caller *owner, struct error *err);
