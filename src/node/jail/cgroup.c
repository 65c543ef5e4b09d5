#include "node/jail/cgroup.h"

#include "base/log.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "node/jail/egress.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_PARENT CGROUP_ROOT "/airlock"
#define GATEWAY_CGROUP_FORMAT "%s-gateway"
#define DIALLER_CGROUP "diallers"

enum {
    CPU_PERIOD_US = 100000,
    /* For the VMM's device threads and the warden. */
    CPU_EXTRA_US = CPU_PERIOD_US / 4,
    /* The host's page tables, KVM's own, and its map back from pages each take 1/512. */
    MEMORY_PER_TABLES = 128,
    LIST_MAX_SIZE = 4 * KIB,
};

static bool offered(const char *controller)
{
    autobuf struct buf list = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, CGROUP_ROOT "/cgroup.controllers", LIST_MAX_SIZE, &list, &ignored))
        return false;
    char *rest = NULL;
    for (char *name = strtok_r((char *)list.data, " \n", &rest); name;
         name = strtok_r(NULL, " \n", &rest))
        if (text_equal(name, controller))
            return true;
    return false;
}

/* A container's root is an inner cgroup, and one with processes hands down no memory controller. */
static bool root_is_busy(void)
{
    autoclose int members = open(CGROUP_ROOT "/cgroup.procs", O_RDONLY | O_CLOEXEC);
    char first = 0;
    return file_exists(AT_FDCWD, CGROUP_ROOT "/cgroup.type") && read(members, &first, 1) == 1;
}

/* Which controllers the host offers. Changes nothing, and leaves `parent` at -1. */
static struct cgroups cgroups_probe(void)
{
    if (root_is_busy())
        return (struct cgroups){.parent = -1};
    return (struct cgroups){-1, offered("cpu"), offered("memory"), offered("pids")};
}

bool cgroups_are_complete(void)
{
    struct cgroups cgroups = cgroups_probe();
    return cgroups.cpu && cgroups.memory && cgroups.pids;
}

static bool enable(const char *change)
{
    struct error ignored;
    return file_set(AT_FDCWD, CGROUP_ROOT "/cgroup.subtree_control", change, &ignored) &&
           file_set(AT_FDCWD, CGROUP_PARENT "/cgroup.subtree_control", change, &ignored);
}

struct cgroups cgroups_open(void)
{
    struct cgroups cgroups = {.parent = -1};
    struct statfs filesystem;
    struct error ignored;
    if (statfs(CGROUP_ROOT, &filesystem) < 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC ||
        !folder_open(AT_FDCWD, CGROUP_PARENT, 0755, &cgroups.parent, &ignored))
        return cgroups;
    /* Memory goes first. In a container's busy root it is refused, whereas the others would be
     * taken and make the tree a threaded one, which holds no jail. */
    cgroups.memory = enable("+memory");
    cgroups.cpu = cgroups.memory && enable("+cpu");
    cgroups.pids = cgroups.memory && enable("+pids");
    if (!cgroups.memory && cgroups_probe().memory)
        log_warning("cgroup controllers cannot be enabled here, so " NO_CGROUPS_MEANS);
    return cgroups;
}

static bool set_number(int cgroup, const char *name, uint64_t value, struct error *err)
{
    autofree char *text = must_format("%lu", value);
    return file_set(cgroup, name, text, err);
}

static bool set_memory(int cgroup, uint64_t size, struct error *err)
{
    return set_number(cgroup, "memory.max", size, err) &&
           (!file_exists(cgroup, "memory.swap.max") ||
            set_number(cgroup, "memory.swap.max", 0, err));
}

static bool limit_memory(int cgroup, const struct vm *vm, struct error *err)
{
    uint64_t guest = vm_memory_size(&vm->config);
    uint64_t size = guest + guest / MEMORY_PER_TABLES + vm->driver->overhead_mib * MIB;
    /* A write to a page of the sealed copy may also fill a hole there, at this jail's expense. */
    if (vm->driver->takes_descriptors && !vm->config.boot)
        size += guest;
    return set_memory(cgroup, size, err);
}

bool cgroup_create(const struct cgroups *cgroups, const struct vm *vm, int *out, struct error *err)
{
    autoclose int cgroup = -1;
    autofree char *cpu =
        must_format("%u %d", vm->config.vcpus * CPU_PERIOD_US + CPU_EXTRA_US, CPU_PERIOD_US);
    if (cgroups->parent >= 0 &&
        (!folder_open(cgroups->parent, vm->config.id, 0755, &cgroup, err) ||
         (cgroups->cpu && !file_set(cgroup, "cpu.max", cpu, err)) ||
         (cgroups->memory && !limit_memory(cgroup, vm, err)) ||
         (cgroups->pids && !set_number(cgroup, "pids.max", JAIL_MAX_THREADS, err))))
        return fail_wrap(err, "set up the cgroup");
    *out = fd_move(&cgroup);
    return true;
}

bool cgroup_create_for_gateway(const struct cgroups *cgroups, const char *machine_id, int *out,
                               struct error *err)
{
    autoclose int cgroup = -1;
    autofree char *name = must_format(GATEWAY_CGROUP_FORMAT, machine_id);
    autofree char *one_cpu = must_format("%d %d", CPU_PERIOD_US, CPU_PERIOD_US);
    if (cgroups->parent >= 0 &&
        (!folder_open(cgroups->parent, name, 0755, &cgroup, err) ||
         (cgroups->cpu && !file_set(cgroup, "cpu.max", one_cpu, err)) ||
         (cgroups->memory && !set_memory(cgroup, GATEWAY_MAX_MIB * MIB, err)) ||
         (cgroups->pids && !set_number(cgroup, "pids.max", GATEWAY_MAX_THREADS, err))))
        return fail_wrap(err, "set up the gateway's cgroup");
    *out = fd_move(&cgroup);
    return true;
}

bool cgroup_open_for_dialler(const struct cgroups *cgroups, int *out, struct error *err)
{
    *out = -1;
    return cgroups->parent < 0 || folder_open(cgroups->parent, DIALLER_CGROUP, 0755, out, err);
}

void cgroup_remove(const struct cgroups *cgroups, const char *machine_id)
{
    if (cgroups->parent < 0)
        return;
    autofree char *gateway = must_format(GATEWAY_CGROUP_FORMAT, machine_id);
    unlinkat(cgroups->parent, machine_id, AT_REMOVEDIR);
    unlinkat(cgroups->parent, gateway, AT_REMOVEDIR);
}
