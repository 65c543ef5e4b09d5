/* The controller's own: the stock template of a cluster, whose workers each make their own. */
#pragma once

#include "control/internal.h"

/*
 * Puts this worker's root filesystem into the bucket. Its manifest becomes the stock template's
 * `latest` only if the cluster has never seen it, so that restarts do not move the tags to and fro.
 */
MUST_USE bool stock_offer(struct control *control, struct slice manifest, struct error *err);
