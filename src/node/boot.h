/*
 * Booting a kernel. A booted VM is saved at once, and its memory becomes a base: every VM that runs
 * a sandbox is a restore.
 */
#pragma once

#include "node/activation.h"

/* Boots `manifest`'s template on `blank_disk`, and leaves a folder that can serve as a base. */
MUST_USE bool machine_make_base(struct site *site, const struct manifest *manifest, int blank_disk,
                                bool spare_only, const struct boot_listener *listener,
                                char id[ID_SIZE], struct wait wait, struct error *err);
/* As boot in node.h. */
MUST_USE bool machine_boot(struct site *site, const char *id, const struct tenancy *tenancy,
                           struct wait wait, struct error *err);
