/* The template's disk, which is the read-only one, and the sandbox's own. */
#pragma once

#include "wire/agent.h"

/* Makes both folders and mounts the disks on them. Needs /dev. */
MUST_USE bool disks_mount(const char *template_path, const char *own_path, struct error *err);
/* Grows the sandbox's filesystem to `disk_mib` and its overhead. Free if it has that size. */
MUST_USE bool disks_grow(uint64_t disk_mib, struct error *err);
/* Sets the figures of the sandbox's filesystem, as df gives them. */
void disks_measure(struct agent_stats *stats);
/* Writes out all that is dirty. May block for long. */
void disks_flush(void);
