#include "node/vmm/vmm.h"

#include "base/program.h"
#include "base/text.h"
#include "node/snapshot.h"

#include <ctype.h>
#include <sys/stat.h>

enum {
    VERSION_TIMEOUT_MS = 60000
};

static const struct vmm_driver *const drivers[] = {&firecracker_driver, &qemu_kvm_driver,
                                                   &qemu_tcg_driver};

const struct vmm_driver *vmm_driver_named(const char *runtime)
{
    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (text_equal(drivers[i]->runtime, runtime))
            return drivers[i];
    return NULL;
}

static bool adopt(const struct vmm_driver *driver, const char *path, struct vmm *out,
                  struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0 || !(status.st_mode & S_IXOTH))
        return fail(err, ERR_PRECONDITION, "a jail's user cannot run %s: run `chmod a+rx` on it",
                    path);
    if (!text_copy(out->path, sizeof(out->path), path))
        return fail(err, ERR_LIMIT, "the VMM's path is too long");
    out->driver = driver;
    if (driver->uses_kvm)
        host_cpu_model(out->cpu);
    else
        text_copy(out->cpu, sizeof(out->cpu), "emulated");
    return driver->identify(out, err);
}

static bool select_qemu(bool kvm, struct vmm *out, struct error *err)
{
    autofree char *path = program_find("qemu-system-x86_64");
    if (!path)
        return fail(err, ERR_PRECONDITION,
                    "QEMU is not installed: run `apt-get install qemu-system-x86`");
    return adopt(kvm ? &qemu_kvm_driver : &qemu_tcg_driver, path, out, err);
}

bool vmm_select(const char *choice, struct vmm *out, struct error *err)
{
    *out = (struct vmm){.pinned = strcasecmp(choice, "auto") != 0};
    bool demands_firecracker = strcasecmp(choice, "firecracker") == 0;
    if (out->pinned && !demands_firecracker && strcasecmp(choice, "qemu") != 0)
        return fail(err, ERR_INVALID, "unknown VMM \"%s\": choose auto, firecracker or qemu",
                    choice);
    struct error no_kvm;
    bool kvm = host_has_kvm(&no_kvm);
    if (!demands_firecracker && (out->pinned || !kvm))
        return select_qemu(kvm, out, err);

    const char *named = getenv("AIRLOCK_FIRECRACKER");
    bool is_named = named && *named;
    autofree char *path = program_find(is_named ? named : "firecracker");
    if (!path && is_named)
        return fail(err, ERR_PRECONDITION, "AIRLOCK_FIRECRACKER is %s, which is not a program",
                    named);
    if (!path && demands_firecracker)
        return fail(err, ERR_PRECONDITION,
                    "Firecracker is not installed: " FIRECRACKER_HOW_TO_INSTALL);
    if (!path)
        return select_qemu(kvm, out, err);
    return adopt(&firecracker_driver, path, out, err) &&
           (kvm || fail(err, ERR_PRECONDITION,
                        "Firecracker needs KVM (--vmm auto does not), but %s", no_kvm.text));
}

static bool parse_version(const char *text, struct version *out)
{
    unsigned *parts[] = {&out->major, &out->minor, &out->patch};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *end = NULL;
        if ((i && *text++ != '.') || !isdigit((unsigned char)*text))
            return false;
        *parts[i] = (unsigned)strtoul(text, &end, 10);
        text = end;
    }
    return true;
}

bool vmm_ask_version(const char *path, const char *flag, struct version *out, struct error *err)
{
    autobuf struct buf output = {0};
    const char *const argv[] = {path, flag, NULL};
    if (!program_run(argv, &output, wait_for(VERSION_TIMEOUT_MS), err))
        return false;
    for (const char *at = buf_text(&output); *at; at++)
        if (parse_version(at, out))
            return true;
    return fail(err, ERR_PRECONDITION, "`%s %s` printed no version", path, flag);
}

bool vmm_create_state(int *out, struct error *err)
{
    return file_create(AT_FDCWD, JAIL_STATE, 0666, out, err);
}

bool vmm_collect_state(int fd, struct buf *state, struct error *err)
{
    unlink(JAIL_STATE);
    off_t size = lseek(fd, 0, SEEK_END);
    if (size <= 0 || size > SNAPSHOT_STATE_MAX_SIZE)
        return fail(err, ERR_PROTOCOL, "the VMM saved no state, or too much");
    if (!file_read_at(fd, buf_reserve(state, (size_t)size), (size_t)size, 0, err))
        return false;
    buf_commit(state, (size_t)size);
    return true;
}
