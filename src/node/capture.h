/*
 * A capture is a machine that never runs: the folder that a suspended or stopped machine would
 * have. Checkpoints and forks are captures, and branches are what starts from them. node.h has the
 * contracts.
 */
#pragma once

#include "node/activation.h"

MUST_USE bool machine_capture(struct site *site, const char *id, struct capture *capture,
                              struct wait wait, struct error *err);
MUST_USE bool machine_branch(struct site *site, const struct branch *branch,
                             const struct tenancy *tenancy, char id[ID_SIZE], struct wait wait,
                             struct error *err);
