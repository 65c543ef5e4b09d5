/*
 * The only way from the controller to a host that runs VMs. A machine is a VM and its files. It
 * has an id of its own, because it may wait in a pool before it has a sandbox; the controller
 * records that id, and a machine that no record names is garbage.
 *
 * Every call is thread-safe, and can be repeated after a crash. The controller makes only one
 * changing call on a machine at a time. A failed call leaves the machine as it was, unless its VM
 * died: `inspect` tells.
 */
#pragma once

#include "base/digest.h"
#include "base/file.h"
#include "base/id.h"
#include "base/json.h"
#include "base/text.h"
#include "base/wait.h"
#include "node/host.h"
#include "wire/machine.h"

#define MACHINE_ID_PREFIX "vm_"

enum {
    VCPUS_DEFAULT = 1,
    VCPUS_MAX = 32,
    MEMORY_MIN_MIB = 256,
    MEMORY_DEFAULT_MIB = 512,
    MEMORY_MAX_MIB = 8192,
    STARTUP_FORMAT = 1,
};

struct machine_spec {
    char rootfs[DIGEST_SIZE]; /* the blob that holds the template's ext4 image */
    uint32_t vcpus;
    uint32_t memory_mib;
    uint32_t disk_mib;
    char startup[DIGEST_SIZE]; /* "", or the blob that holds its start commands: see startup.h */
};

static inline bool spec_equal(struct machine_spec a, struct machine_spec b)
{
    return text_equal(a.rootfs, b.rootfs) && a.vcpus == b.vcpus && a.memory_mib == b.memory_mib &&
           a.disk_mib == b.disk_mib && text_equal(a.startup, b.startup);
}

/* The spec of the base that such a machine comes from. A disk can grow afterwards. */
static inline struct machine_spec spec_of_base(struct machine_spec spec)
{
    /* Start commands run before that, and need their room. */
    uint32_t smaller_mib = spec.startup[0] ? spec.disk_mib : DISK_MIN_MIB;
    spec.disk_mib = spec.disk_mib < DISK_DEFAULT_MIB ? smaller_mib : DISK_DEFAULT_MIB;
    return spec;
}

enum machine_state {
    MACHINE_MISSING,   /* no such machine */
    MACHINE_LIVE,      /* its VM runs or is paused */
    MACHINE_SUSPENDED, /* saved, with no VM */
    MACHINE_CRASHED,   /* its VM ended by itself; the disk is kept */
    MACHINE_STOPPED,   /* its VM was halted, or went down with the host; the disk is kept */
};

struct machine_status {
    enum machine_state state;
    char cause[ERROR_TEXT_SIZE]; /* when crashed */
    uint32_t vcpus, memory_mib;  /* of its last VM; 0 if that is not known */
};

/* What a machine needs in order to run a sandbox. */
struct tenancy {
    struct machine_spec spec;
    const char *hostname;
    struct slice egress; /* see node_operations */
};

/* A copy of a machine as it was at one moment. It is a machine too, but one that never runs. */
struct capture {
    bool memory; /* otherwise only the disk; a stopped machine has no more */
    bool resume; /* the machine is to run afterwards, also after a failure */

    /* The result. */
    char id[ID_SIZE];
    uint64_t size;
};

/* How a new machine comes from a capture. It does not depend on the capture afterwards. */
struct branch {
    const char *capture_id;
    bool memory;  /* otherwise it boots from the disk */
    bool shared;  /* others will follow, so its pages are loaded once for all of them */
    bool at_rest; /* it is left suspended, or stopped if it has no memory */
    const char *predecessor_id; /* NULL, or the machine whose decisions it carries on */
};

/* What saved memory depends on. */
struct host_traits {
    char runtime[HOST_TEXT_SIZE], snapshot_format[HOST_TEXT_SIZE];
    char cpu[HOST_TEXT_SIZE], cpu_features[HOST_TEXT_SIZE];
};

struct node_info {
    const char *id;
    const char *runtime;           /* "firecracker", "qemu-kvm" or "qemu-tcg" */
    bool pinned;                   /* the operator chose it */
    bool emulated;                 /* not a security boundary */
    uint32_t machine_overhead_mib; /* what a machine is counted at beyond its memory */
    bool copies_memory;            /* each base or capture in use counts its memory once more */
    struct host_traits traits;
};

struct node_usage {
    uint64_t memory_capacity_mib, memory_reserved_mib;
    uint32_t pool_target, pool_ready;
    uint64_t pool_hits, pool_misses; /* creates since the node started */
};

struct machine_stats {
    /* As the guest tells them, of its workload. */
    uint64_t memory_max, memory_current, pids_max, pids_current, cpu_usage_usec;
    uint64_t network_tx_bytes, network_rx_bytes, disk_total_bytes, disk_used_bytes;
    uint64_t memory_cache; /* part of memory_current */
    /* Of its gateway since that started; 0 if it is out of reach. */
    bool gateway_reachable;
    uint64_t connections_active, connections_total, connections_denied, bytes_forwarded;
};

enum {
    BASES_MAX = 64
};

/* A template, booted and saved in one shape. */
struct base_info {
    struct machine_spec spec;
    char key[DIGEST_SIZE];
    uint64_t size; /* on the host's disk */
};

struct template_usage {
    uint64_t image_size;
    size_t base_count;
    struct base_info base[BASES_MAX];
};

/* A connection to a machine's agent. It reads as closed once the VM is gone. */
struct guest_link {
    int fd;
    struct node *node;
    struct guest_link *next, *previous; /* the node's own */
};

/* Is given what a template's start commands print. */
struct boot_listener {
    void (*hear)(void *context, struct slice output);
    void *context;
};

/* Brings the blobs of a spec whose base is about to boot. */
struct blob_supplier {
    bool (*supply)(void *context, const struct machine_spec *spec, struct wait wait,
                   struct error *err);
    void *context;
};

/* See parts.h. */
struct machine_parts;
struct file_source;

/* Tells of a VM that ended by itself. Called on the node's thread: return quickly. */
typedef void machine_crash_handler(void *context, const char *machine_id);

/*
 * `egress` is the JSON text {policy, bounds, secrets} (see gateway/config.h), and is in force
 * before the guest runs; an empty one denies all. The node keeps it in memory only, to replace a
 * gateway that dies. So after `start`, give it again for each live machine: until then a gateway
 * that survived keeps what it had, and a replacement denies all.
 */
struct node_operations {
    /* Returns once the agent has answered. ERR_CAPACITY if there is no room. Honours cancelling. */
    bool (*create)(struct node *node, const struct tenancy *tenancy, char machine_id[ID_SIZE],
                   struct wait wait, struct error *err);
    /* Likewise. ERR_UNUSABLE, before any guest has run, if the memory cannot be restored. */
    bool (*branch)(struct node *node, const struct branch *branch, const struct tenancy *tenancy,
                   char machine_id[ID_SIZE], struct wait wait, struct error *err);
    /* From any state but missing. Returns once the capture is durable. */
    bool (*capture)(struct node *node, const char *machine_id, struct capture *capture,
                    struct wait wait, struct error *err);
    bool (*pause)(struct node *node, const char *machine_id, struct wait wait, struct error *err);
    /* From live. Returns once memory and disk are durable and the VM is gone. */
    bool (*suspend)(struct node *node, const char *machine_id, struct wait wait, struct error *err);
    /* From paused or suspended. Returns once the agent has answered. May be ERR_CAPACITY or
     * ERR_UNUSABLE. */
    bool (*wake)(struct node *node, const char *machine_id, struct slice egress, struct wait wait,
                 struct error *err);
    /* From any state but missing. Keeps the disk alone; with `flush`, the guest's unsynced writes
     * too. */
    bool (*halt)(struct node *node, const char *machine_id, bool flush, struct wait wait,
                 struct error *err);
    /* As wake. If there is no memory, or it is unusable, boots from the disk in the given shape. */
    bool (*boot)(struct node *node, const char *machine_id, const struct tenancy *tenancy,
                 struct wait wait, struct error *err);
    /* From any state, missing included. Needs nothing from the guest. */
    bool (*destroy)(struct node *node, const char *machine_id, struct error *err);
    void (*inspect)(struct node *node, const char *machine_id, struct machine_status *out);
    /* Of a live machine. After a failed call, true if its guest could not be thawed. */
    bool (*is_paused)(struct node *node, const char *machine_id);
    void (*usage)(struct node *node, struct node_usage *out);
    /* What its gateways have refused since it started. */
    uint64_t (*count_denials)(struct node *node);
    /* Of a running machine. ERR_UNSUPPORTED if its agent is too old to tell. */
    bool (*measure)(struct node *node, const char *machine_id, struct machine_stats *out,
                    struct wait wait, struct error *err);
    /* Of `spec`, only the blobs count. */
    void (*inspect_template)(struct node *node, const struct machine_spec *spec,
                             struct template_usage *out);
    /*
     * Boots the base that a create of this spec needs, unless it is there. ERR_PRECONDITION if its
     * start commands fail. The listener hears nothing of a boot that another call began.
     */
    bool (*prepare)(struct node *node, const struct machine_spec *spec,
                    const struct boot_listener *listener, struct wait wait, struct error *err);
    /* Removes the bases that came from it, but for one that is being booted or cloned. */
    void (*forget_blob)(struct node *node, const char *digest);
    /* Before `start`, for a node that may lack blobs. It is used until `stop`. */
    void (*set_supplier)(struct node *node, struct blob_supplier supplier);
    /* Adds those that the node itself, its machines and its bases need. */
    bool (*list_blobs)(struct node *node, struct names *digests, struct error *err);

    /* Of a capture, or a machine that has no VM. */
    bool (*open_parts)(struct node *node, const char *machine_id, struct machine_parts *out,
                       struct error *err);
    /* Asks `source` for the one file of a base's memory, unless the node has it. */
    bool (*receive_memory)(struct node *node, const char *base_id, const struct file_source *source,
                           struct error *err);
    /*
     * Makes a machine of its parts, durably, and whole or not at all. `base_id` is "", or that of a
     * memory which has just been received.
     */
    bool (*receive)(struct node *node, const char *machine_id, const char *base_id,
                    const struct file_source *source, struct error *err);
    /* Removes the received memories that no machine has had for a while. */
    void (*drop_memories)(struct node *node, bool short_of_room);

    /*
     * Returns once the flows that `egress` no longer allows are cut; after a failure, too, none of
     * the old ones pass. Does nothing to a machine that is not live. It may overlap a pause, a
     * suspend or a destroy, but not a wake, which carries an `egress` of its own.
     */
    bool (*set_egress)(struct node *node, const char *machine_id, struct slice egress,
                       struct wait wait, struct error *err);
    /*
     * A new array of at most `limit` of the gateway's decisions with a seq above `after`, oldest
     * first, in any state but missing (ERR_NOT_FOUND). If there are none it waits for one, and
     * gives an empty array at the deadline: wait_for(0) reads, and a longer wait follows.
     */
    bool (*read_decisions)(struct node *node, const char *machine_id, uint64_t after, size_t limit,
                           json_t **out, struct wait wait, struct error *err);

    /* ERR_CLOSED unless the machine is live. `out` must stay in place until it is hung up. */
    bool (*dial)(struct node *node, const char *machine_id, struct guest_link *out,
                 struct wait wait, struct error *err);
    void (*hang_up)(struct node *node, struct guest_link *link);

    /* `*socket` is for a struct imager. One with `bounds` pulls, and one with NULL unpacks. */
    bool (*start_imager)(struct node *node, const json_t *bounds, int *socket, struct wait wait,
                         struct error *err);

    /* Once, before any other call: adopts the named machines and destroys all others. */
    bool (*start)(struct node *node, const struct names *machine_ids,
                  machine_crash_handler *on_crash, void *context, struct error *err);
    /* Keeps `count` machines of this spec ready, as far as memory allows. */
    void (*set_pool)(struct node *node, const struct machine_spec *spec, uint32_t count);
    uint32_t (*pool_ready)(struct node *node, const struct machine_spec *spec);
    /*
     * Of a node that was opened as `leased`: its VMs may run until this time on CLOCK_BOOTTIME.
     * Then their wardens stand them still, server or no server, until a later call. That is no
     * pause: `is_paused` does not tell of it.
     */
    bool (*extend_lease)(struct node *node, int64_t until_ms, struct error *err);
    /* Empties the pools and ends the crash reports. Sandboxes keep running. */
    void (*stop)(struct node *node);
};

/* Gives an organisation's bounds as they are now: see gateway/bounds.h. Any thread may call it. */
struct bounds_source {
    bool (*find)(void *context, const char *org_id, json_t **out, struct error *err);
    void *context;
};

struct node {
    const struct node_operations *op;
    struct node_info info;
    struct bounds_source bounds; /* for start commands; set it before `start` */
};

/* What `count` machines that come from one base or capture are admitted with. */
static inline uint64_t node_memory_needed_mib(const struct node *node, uint32_t count,
                                              uint32_t memory_mib)
{
    uint64_t shared = count && node->info.copies_memory ? memory_mib : 0;
    return (uint64_t)count * (memory_mib + node->info.machine_overhead_mib) + shared;
}

/* Start from {0}. */
#define autolink __attribute__((cleanup(guest_link_drop)))

static inline void guest_link_drop(struct guest_link *link)
{
    if (link->node)
        link->node->op->hang_up(link->node, link);
    link->node = NULL;
}
