/* The calls about sandboxes that several commands make. */
#pragma once

#include "cli/client.h"
#include "cli/reference.h"

/* Appends to the array `into`, newest first. `filter` names a query parameter, or is NULL. */
MUST_USE bool sandboxes_list(struct client *client, const char *filter, const char *value,
                             json_t *into, struct error *err);
/*
 * The one sandbox that `ref` means: an id, else a name, else the start of an id or a short id.
 * None is ERR_NOT_FOUND; several are ERR_CONFLICT.
 */
MUST_USE bool sandboxes_find(struct client *client, const char *ref, json_t **out,
                             struct error *err);
MUST_USE bool sandboxes_get(struct client *client, const char *id, json_t **out, struct error *err);
/* Returns once it holds. `policy` NULL takes the sandbox's own away. `tag` is an ETag, or NULL. */
MUST_USE bool sandboxes_set_policy(struct client *client, const char *id, json_t *policy,
                                   const char *tag, struct error *err);
/* Posts to an action such as ":rollback", and waits for its operation. */
MUST_USE bool sandboxes_act(struct client *client, const char *ref, const char *action,
                            const json_t *body, json_t **operation, struct error *err);
/* Deletes it if it is still there, and waits. Reports a failure itself. */
bool sandboxes_discard(struct client *client, const char *id);
/* Free the result. */
char *sandbox_path(const char *id, const char *suffix);
