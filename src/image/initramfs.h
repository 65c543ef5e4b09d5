/* The archive that a guest's kernel starts from. The same inputs give the same bytes. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* `agent` becomes /init. The files in `modules_dir`, unless that is -1, go into /modules. */
MUST_USE bool initramfs_build(struct slice agent, int modules_dir, struct buf *out,
                              struct error *err);
