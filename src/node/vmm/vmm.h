/* The table behind which every VMM stands. Its calls on a `struct vm` are made by the warden. */
#pragma once

#include "base/file.h"
#include "node/host.h"
#include "node/vm_config.h"

/* Every jail has these names, since a snapshot may record them. */
#define JAIL_KERNEL "/vm/kernel"
#define JAIL_INITRAMFS "/vm/initramfs"
#define JAIL_ROOTFS "/vm/rootfs"
#define JAIL_MODULES "/vm/modules"
#define JAIL_DISK "/vm/disk"
#define JAIL_MEMORY "/vm/memory"
#define JAIL_CHANGES "/vm/changes"
#define JAIL_SCRATCH "/run"
#define JAIL_STATE JAIL_SCRATCH "/state"
#define AGENT_TAP "agent0"
#define EGRESS_TAP "egress0"

#define GUEST_COMMAND_LINE "console=ttyS0 quiet pci=off panic=-1 no_timer_check cryptomgr.notests"

#define FIRECRACKER_HOW_TO_INSTALL                                                                 \
    "download the x86_64 archive from github.com/firecracker-microvm/firecracker/releases, and "   \
    "install its firecracker-v*-x86_64 as /usr/local/bin/firecracker (or name it in "              \
    "AIRLOCK_FIRECRACKER)"

/* What a VMM with `takes_descriptors` inherits. */
enum {
    VMM_FD_CONTROL = 3,
    VMM_FD_AGENT_TAP,
    VMM_FD_EGRESS_TAP,
    VMM_FD_MEMORY,
    VMM_FD_END
};

enum {
    GUEST_PAGE_SIZE = 4 * KIB
};

struct vm {
    const struct vmm_driver *driver;
    struct vm_config config;
    struct vm_files files;
    bool has_modules; /* a third disk, at JAIL_MODULES */
    int process;      /* a pidfd */
    int control;
    int process_memory, process_pagemap; /* /proc/PID/mem and pagemap, with `takes_descriptors` */
    bool exact_holes;                    /* see host_has_exact_holes */
    struct buf inbox;                    /* unread bytes from `control` */
    int64_t calls;                       /* made on `control` so far */
    int64_t stalled_at; /* when the VMM stopped it, for a write that a resume tries again; or 0 */
    uint8_t *merged_pages; /* a bitmap: see merge.h */
};

/* A host file that the VMM needs, and its name in the jail. */
struct support_file {
    const char *host_path;
    const char *jail_path;
};

/* A VMM as installed on this host. */
struct vmm {
    const struct vmm_driver *driver;
    char path[1024];
    char version[HOST_TEXT_SIZE];
    char snapshot_format[HOST_TEXT_SIZE]; /* snapshots load only where this is the same */
    char cpu[HOST_TEXT_SIZE];             /* likewise */
    bool pinned;
};

struct vmm_driver {
    const char *runtime;
    const char *how_to_choose; /* completes "start the server ..." */
    bool uses_kvm;
    /*
     * True: it inherits its TAPs and a control socket, maps a sealed copy of the base's memory,
     * and the warden moves changed pages through /proc. False: it opens all by name, maps a merged
     * file, and tracks changed pages itself.
     */
    bool takes_descriptors;
    bool needs_restart;    /* after any update, as that may change its snapshots' format */
    bool has_kvm_timer;    /* see jail/timer.h */
    bool limits_network;   /* otherwise the jail's firewall does */
    uint32_t overhead_mib; /* the most that a jail needs beyond the guest's memory */
    const struct support_file
        *support_files; /* ends with {0}; those that are missing are skipped */

    /* Fills in the versions of vmm->path, and refuses those that are not supported. */
    bool (*identify)(struct vmm *vmm, struct error *err);
    /* Adds the arguments that follow the program's name. */
    void (*command_line)(const struct vm *vm, struct names *arguments);

    /* Leaves the VM running. */
    bool (*boot)(struct vm *vm, struct wait wait, struct error *err);
    /* From what merge_load gives. Leaves the VM paused. */
    bool (*restore)(struct vm *vm, struct wait wait, struct error *err);
    bool (*pause)(struct vm *vm, struct wait wait, struct error *err);
    bool (*resume)(struct vm *vm, struct wait wait, struct error *err);
    /*
     * Writes a snapshot of the paused VM to `out`, with all pages that differ from the base. The
     * memory of a booted VM goes to VM_FILE_MEMORY instead, where it becomes a base.
     */
    bool (*save)(struct vm *vm, int out, struct wait wait, struct error *err);
    /* For a VMM that speaks unasked: called when `control` is readable between calls. */
    void (*drop_events)(struct vm *vm);
};

extern const struct vmm_driver firecracker_driver, qemu_kvm_driver, qemu_tcg_driver;

/* `choice` is "auto", "firecracker" or "qemu". Runs the VMM to ask its version. */
MUST_USE bool vmm_select(const char *choice, struct vmm *out, struct error *err);
const struct vmm_driver *vmm_driver_named(const char *runtime);

/* For drivers. */
struct version {
    unsigned major, minor, patch;
};

/* Runs `path flag`, and takes the first number of the form 1.2.3 that it prints. */
MUST_USE bool vmm_ask_version(const char *path, const char *flag, struct version *out,
                              struct error *err);
/* Makes JAIL_STATE anew, through which device state passes to and from the VMM. */
MUST_USE bool vmm_create_state(int *out, struct error *err);
/* Reads what the VMM wrote there, and removes the file. */
MUST_USE bool vmm_collect_state(int fd, struct buf *state, struct error *err);
