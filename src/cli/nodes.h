/* A cluster's workers, as the API lists them. */
#pragma once

#include "cli/client.h"

#define NODES_PATH "/admin/api/v1/nodes"

/* Appends to the array `into`. */
MUST_USE bool nodes_list(struct client *client, json_t *into, struct error *err);
/* Whether it gets new sandboxes. */
bool node_takes_work(const json_t *node);
