/* The template's disk, the sandbox's own, and that of the kernel's modules. */
#pragma once

#include "wire/agent.h"

/* On the sandbox's disk: what lies over the template. */
#define DISK_UPPER_FOLDER "upper"

/* Makes both folders and mounts the disks on them. Needs /dev. */
MUST_USE bool disks_mount(const char *template_path, const char *own_path, struct error *err);
/* ext4's folder in sysfs for the sandbox's disk, or -1. Needs /sys. */
int disks_open_settings(void);
/* The disk with the kernel's modules, which is not mounted; or NULL. */
const char *disks_modules_device(void);
/* Whether an earlier boot had the sandbox's disk. */
bool disks_were_used(void);
/* Grows the sandbox's filesystem to `disk_mib` and its overhead. Free if it is that large. */
MUST_USE bool disks_grow(uint64_t disk_mib, struct error *err);
/* Sets the figures of the sandbox's filesystem, as df gives them. */
void disks_measure(struct agent_stats *stats);
/* Writes out all that is dirty. May block for long. */
void disks_flush(void);
/* The top of the writable disk, above the overlay's folders. Borrowed. */
int disks_own_folder(void);
