/* Finding sandboxes by what a person calls them. */
#pragma once

#include "cli/client.h"

/* Appends to the array `into`, newest first. `ref` NULL lists all. */
MUST_USE bool sandboxes_list(struct client *client, const char *ref, json_t *into,
                             struct error *err);
/*
 * The one sandbox that `ref` means: an id, else a name, else the start of an id or a short id.
 * None is ERR_NOT_FOUND; several are ERR_CONFLICT.
 */
MUST_USE bool sandboxes_find(struct client *client, const char *ref, json_t **out,
                             struct error *err);
/* The end of the id, because its start is a time, which sandboxes share. */
const char *sandbox_short_id(const json_t *sandbox);
/* Free the result. */
char *sandbox_path(const char *id, const char *suffix);
