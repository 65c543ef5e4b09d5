/* What a machine's files are, and what a host needs in order to restore them. */
#pragma once

#include "node/node.h"
#include "node/vmm/vmm.h"

#define MANIFEST_FILE "manifest.json"
/* The base_id of a sandbox that was booted from its own disk. */
#define OWN_BASE_ID_PREFIX "boot_"

enum {
    MANIFEST_FORMAT = 1
};

struct manifest {
    struct machine_spec spec;
    char base_id[ID_SIZE]; /* the boot that made the memory file; no two boots agree */
    char kernel[DIGEST_SIZE];
    char initramfs[DIGEST_SIZE];
    char modules[DIGEST_SIZE];   /* the disk of kernel modules; "" if the VM has none */
    char authority[DIGEST_SIZE]; /* of the root certificate that the guest trusts; may be "" */
    char runtime[HOST_TEXT_SIZE];
    char vmm_version[HOST_TEXT_SIZE];
    char snapshot_format[HOST_TEXT_SIZE];
    char cpu[HOST_TEXT_SIZE];
    char cpu_features[HOST_TEXT_SIZE]; /* "" under emulation */
    char host_kernel[HOST_TEXT_SIZE];
};

/* Fills in all but `spec`, `base_id`, `modules` and `authority`. */
struct manifest manifest_of_host(const struct vmm *vmm, const char *kernel, const char *initramfs);
struct host_traits manifest_traits(const struct manifest *manifest);
/* The same for all manifests whose bases could stand in for each other. */
void manifest_key(const struct manifest *manifest, char out[DIGEST_SIZE]);
/* ERR_UNUSABLE, with what to do, unless `host` can restore what `saved` describes. */
MUST_USE bool manifest_check(const struct manifest *saved, const struct manifest *host,
                             struct error *err);

MUST_USE bool manifest_write(int folder, const struct manifest *manifest, struct error *err);
MUST_USE bool manifest_read(int folder, struct manifest *out, struct error *err);
