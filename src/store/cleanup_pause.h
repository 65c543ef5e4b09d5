/* While a cluster's bucket is being copied, nothing may leave it: store_doom_objects obeys this. */
#pragma once

#include "store/store.h"

/* Replaces any earlier pause. */
MUST_USE bool store_pause_cleanup(struct transaction *tx, int64_t ends_at, struct error *err);
