/* Finding checkpoints by what a person calls them. */
#pragma once

#include "cli/client.h"

#define CHECKPOINT_PREFIX "snap_"

/* Appends to the array `into`, newest first. `sandbox` is as a person calls it; NULL means all. */
MUST_USE bool checkpoints_list(struct client *client, const char *sandbox, json_t *into,
                               struct error *err);
/* As sandboxes_find, among those that checkpoints_list gives. */
MUST_USE bool checkpoints_find(struct client *client, const char *sandbox, const char *ref,
                               json_t **out, struct error *err);
/* Free the result. */
char *checkpoint_path(const char *id);
