/*
 * The host name, in the kernel, /etc/hostname and /etc/hosts. Both files are mounts from memory, so
 * that a new name costs no disk write and works on a full disk.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

MUST_USE bool hostname_open(struct error *err);
MUST_USE bool hostname_set(const char *name, struct error *err);

/* Appends `hosts` to `out` with our line for `new_name` in place of the one for `old_name`. */
void hosts_rename(struct buf *out, struct slice hosts, const char *old_name, const char *new_name);
