/*
 * A template's start commands. They run in each VM that is booted, before it is saved, so whatever
 * is restored from that begins with them running. The blob that describes them is
 *
 *   {"format": 1, "owner": ORG, "apps": [COMMAND], "ready": COMMAND | null, "timeout_ms": NUMBER,
 *    "egress": as in node.h, with no secrets | null}
 *
 * where a COMMAND is {"argv": [], "env": ["KEY=value"], "user"?, "cwd"?}. The owner keeps two
 * organisations from sharing the memory of these processes, and its bounds hold for them.
 */
#pragma once

#include "node/activation.h"

/*
 * Gives the booted VM a gateway, starts the commands, and waits until they are ready. `egress` is
 * NULL for the template's own, and `listener` may be NULL. ERR_PRECONDITION if the commands failed.
 */
MUST_USE bool startup_run(struct site *site, const char *machine_id, const char *digest,
                          const struct slice *egress, const struct boot_listener *listener,
                          struct wait wait, struct error *err);
