/* What the server asks of a launcher and a warden: numbers and descriptors, never paths. */
#pragma once

#include "base/id.h"
#include "wire/wire.h"

/* Per sandbox; 0 is unlimited. */
struct rate_limits {
    uint32_t disk_mib_per_s;
    uint32_t disk_iops;
    uint32_t net_mib_per_s;
};

struct vm_config {
    char id[ID_SIZE];
    bool boot; /* from the kernel, to make a base; otherwise from a snapshot */
    uint32_t vcpus;
    uint32_t memory_mib;
    uint32_t disk_mib;
    struct rate_limits rates;
};

/* These numbers cross process boundaries: only append. */
enum vm_file {
    VM_FILE_KERNEL,
    VM_FILE_INITRAMFS,
    VM_FILE_ROOTFS,
    VM_FILE_DISK,
    VM_FILE_MEMORY,  /* written by a boot, mapped privately by a restore */
    VM_FILE_CHANGES, /* where a VMM that tracks changed pages writes them */
    VM_FILE_LISTENER,
    VM_FILE_TETHER,
    VM_FILE_EXIT_NOTE,
    VM_FILE_SNAPSHOT,
    VM_FILE_MERGED,       /* VM_FILE_MEMORY, if it has a snapshot's pages, for reading those */
    VM_FILE_MERGE_TARGET, /* the same for writing, if those pages have yet to go in */
    VM_FILE_OUTLINE,      /* see vmm/merge.h */
    VM_FILE_MODULES,      /* optional */
    VM_FILE_LEASE,        /* on a leased node: see lease.h */
    VM_FILE_COUNT
};

struct vm_files {
    int fd[VM_FILE_COUNT]; /* -1 where absent */
};

#define autoclose_files __attribute__((cleanup(vm_files_drop)))
struct vm_files vm_files_none(void);
void vm_files_drop(struct vm_files *files);

/* Tags of the launcher's and the warden's messages. */
enum {
    TAG_MACHINE_ID = 16,
    TAG_BOOT,
    TAG_VCPUS,
    TAG_MEMORY_MIB,
    TAG_DISK_MIB,
    TAG_DISK_MIB_PER_S,
    TAG_DISK_IOPS,
    TAG_NET_MIB_PER_S,
    TAG_FILE, /* one enum vm_file for each descriptor, in their order */
    TAG_PAUSED,
    TAG_EXACT_HOLES,
};

void vm_config_put(struct buf *out, const struct vm_config *config);
MUST_USE bool vm_config_get(const struct wire_message *message, struct vm_config *out,
                            struct error *err);
MUST_USE bool machine_id_get(const struct wire_message *message, char out[ID_SIZE],
                             struct error *err);

/* `passed` borrows the descriptors. */
void vm_files_put(struct buf *out, const struct vm_files *files, struct passed_fds *passed);
/* Moves the packet's descriptors into `files`. */
MUST_USE bool vm_files_take(struct wire_packet *packet, struct vm_files *files, struct error *err);

static inline uint64_t vm_memory_size(const struct vm_config *config)
{
    return (uint64_t)config->memory_mib * MIB;
}
