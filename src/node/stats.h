/* What a running machine uses, as its guest and its gateway tell it. */
#pragma once

#include "node/fleet.h"

/* As measure in node.h. */
MUST_USE bool stats_gather(struct fleet *fleet, const char *machine_id, struct machine_stats *out,
                           struct wait wait, struct error *err);
