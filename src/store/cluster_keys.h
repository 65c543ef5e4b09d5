/* The one record that holds a cluster's keys, as control/cluster/keys.c seals them. */
#pragma once

#include "store/store.h"

MUST_USE bool store_put_cluster_keys(struct transaction *tx, const json_t *sealed,
                                     struct error *err);
/* Replaces `*sealed`. */
MUST_USE bool store_get_cluster_keys(struct transaction *tx, json_t **sealed, struct error *err);
