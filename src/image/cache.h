/*
 * The layout of the host's cache. Each part is a folder that appears whole or not at all. Its name
 * ends in a version, so that different releases of Airlock can share the cache.
 */
#pragma once

#define KERNEL_PART "kernel-3"
#define KERNEL_FILE "vmlinux"
#define BOOT_MODULES_FOLDER "boot-modules"
#define MODULES_FILE "modules.ext4"
#define MODULES_DIGEST_FILE "modules.sha256"

#define ROOT_PART "root-1"
#define ROOT_FILE "root.ext4"

/* In each part: the digest of its main file. */
#define DIGEST_FILE "sha256"
