/* The sandbox's filesystems: the template under the writable disk, and the kernel's own. */
#pragma once

#include "base/error.h"

/* Leaves the initramfs for the finished root. */
MUST_USE bool root_enter(struct error *err);
/* Shows `source`, a name in the folder `dir`, at `target`, which is made if need be. */
MUST_USE bool root_bind(int dir, const char *source, const char *target, struct error *err);
/* As systemd does, and as container engines expect for volumes that follow later mounts. */
MUST_USE bool root_share_mounts(struct error *err);
