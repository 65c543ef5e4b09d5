#include "node/jail/root.h"

#include "base/program.h"
#include "base/text.h"

#include <linux/major.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

/* Any folder that holds nothing the jail needs will do: it is covered in the jail alone. */
#define BUILD_FOLDER "/sys"
#define DYNAMIC_LOADER "/lib64/ld-linux-x86-64.so.2"
#define ROOT_OPTIONS "size=64k,mode=755"
#define SCRATCH_OPTIONS "size=8m,nr_inodes=16,mode=777"

enum {
    LOADER_TIMEOUT_MS = 60000,
    DEVICE_NULL = 3,
    DEVICE_URANDOM = 9,
    DEVICE_TUN = 200,
    DEVICE_KVM = 232,
};

static const char *const mount_points[VM_FILE_COUNT] = {
    [VM_FILE_KERNEL] = JAIL_KERNEL,   [VM_FILE_INITRAMFS] = JAIL_INITRAMFS,
    [VM_FILE_ROOTFS] = JAIL_ROOTFS,   [VM_FILE_DISK] = JAIL_DISK,
    [VM_FILE_MEMORY] = JAIL_MEMORY,   [VM_FILE_CHANGES] = JAIL_CHANGES,
    [VM_FILE_MODULES] = JAIL_MODULES,
};

static void plan_add(struct root_plan *plan, const char *host_path, const char *jail_path)
{
    if (names_have(&plan->jail_paths, jail_path))
        return;
    names_add(&plan->host_paths, host_path);
    names_add(&plan->jail_paths, jail_path);
}

/* The loader prints "name => /path (address)" for each library, and fails on a static program. */
static void plan_add_libraries(struct root_plan *plan, const char *program)
{
    autobuf struct buf listing = {0};
    const char *const argv[] = {DYNAMIC_LOADER, "--list", program, NULL};
    struct error is_static;
    if (!program_run(argv, &listing, wait_for(LOADER_TIMEOUT_MS), &is_static))
        return;
    char *rest = NULL;
    for (char *word = strtok_r((char *)listing.data, " \t\n", &rest); word;
         word = strtok_r(NULL, " \t\n", &rest))
        if (word[0] == '/')
            plan_add(plan, word, word);
}

bool root_plan_make(const struct vmm_driver *driver, const char *program, struct root_plan *out,
                    struct error *err)
{
    if (stat(program, &out->program) < 0)
        return fail_errno(err, "%s", program);
    /* QEMU looks for its modules relative to itself. */
    autofree char *jail_path = must_format("/usr/bin%s", strrchr(program, '/'));
    plan_add(out, program, jail_path);
    plan_add_libraries(out, program);
    for (const struct support_file *file = driver->support_files; file && file->host_path; file++)
        if (file_exists(AT_FDCWD, file->host_path))
            plan_add(out, file->host_path, file->jail_path);
    return true;
}

bool root_plan_check(const struct root_plan *plan, const struct vmm_driver *driver,
                     struct error *err)
{
    const char *path = plan->host_paths.name[0];
    const struct stat *then = &plan->program;
    struct stat now;
    return !driver->needs_restart ||
           (stat(path, &now) == 0 && now.st_dev == then->st_dev && now.st_ino == then->st_ino &&
            now.st_size == then->st_size && now.st_mtime == then->st_mtime) ||
           fail(err, ERR_PRECONDITION,
                "%s has changed since the server started: restart the server", path);
}

void root_plan_free(struct root_plan *plan)
{
    names_free(&plan->host_paths);
    names_free(&plan->jail_paths);
}

static bool prepare_mount(int file, int *out, struct error *err)
{
    struct stat status;
    int flags = fcntl(file, F_GETFL);
    if (flags < 0 || fstat(file, &status) < 0)
        return fail_errno(err, "examine");
    int access = flags & O_ACCMODE;
    if (!S_ISREG(status.st_mode) || flags & (O_PATH | O_APPEND) ||
        (access != O_RDONLY && access != O_RDWR))
        return fail(err, ERR_DENIED, "it is not a plain file that is open for reading");

    struct mount_attr limits = {.attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                            MOUNT_ATTR_NOEXEC |
                                            (access == O_RDONLY ? MOUNT_ATTR_RDONLY : 0),
                                .propagation = MS_PRIVATE};
    *out = open_tree(file, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    return (*out >= 0 && mount_setattr(*out, "", AT_EMPTY_PATH, &limits, sizeof(limits)) == 0) ||
           fail_errno(err, "bind");
}

bool root_prepare_mounts(struct vm *vm, struct vm_files *mounts, struct error *err)
{
    for (size_t role = 0; role < VM_FILE_COUNT; role++) {
        bool inherited =
            role == VM_FILE_MEMORY && vm->driver->takes_descriptors && !vm->config.boot;
        if (!mount_points[role] || vm->files.fd[role] < 0 || inherited)
            continue;
        autoclose int file = fd_move(&vm->files.fd[role]);
        if (!prepare_mount(file, &mounts->fd[role], err))
            return fail_wrap(err, "%s", mount_points[role]);
    }
    return true;
}

/* While the root is built it is the working folder, so its paths lose their first slash. */
static bool make_node(const char *jail_path, mode_t mode, dev_t device, struct error *err)
{
    const char *path = jail_path + 1;
    if (mknod(path, mode, device) == 0)
        return true;
    autofree char *folder = must_strndup(path, (size_t)(strrchr(jail_path, '/') - path));
    return folder_make_all(folder, 0755, err) &&
           (mknod(path, mode, device) == 0 || fail_errno(err, "create %s", jail_path));
}

static bool add_device(const char *jail_path, unsigned major, unsigned minor, uid_t owner,
                       struct error *err)
{
    return make_node(jail_path, S_IFCHR | 0600, makedev(major, minor), err) &&
           (chown(jail_path + 1, owner, owner) == 0 || fail_errno(err, "chown %s", jail_path));
}

static bool add_devices(const struct vmm_driver *driver, uid_t owner, struct error *err)
{
    return add_device("/dev/null", MEM_MAJOR, DEVICE_NULL, owner, err) &&
           add_device("/dev/urandom", MEM_MAJOR, DEVICE_URANDOM, owner, err) &&
           (!driver->uses_kvm || add_device("/dev/kvm", MISC_MAJOR, DEVICE_KVM, owner, err)) &&
           (driver->takes_descriptors ||
            add_device("/dev/net/tun", MISC_MAJOR, DEVICE_TUN, owner, err));
}

static bool add_programs(const struct root_plan *plan, struct error *err)
{
    for (size_t i = 0; i < plan->host_paths.count; i++) {
        const char *jail_path = plan->jail_paths.name[i];
        if (!make_node(jail_path, S_IFREG, 0, err))
            return false;
        if (mount(plan->host_paths.name[i], jail_path + 1, NULL, MS_BIND, NULL) < 0)
            return fail_errno(err, "bind %s", plan->host_paths.name[i]);
    }
    return true;
}

static bool make_mount_points(const struct vm *vm, const struct vm_files *mounts, struct error *err)
{
    for (size_t role = 0; role < VM_FILE_COUNT; role++)
        if (mounts->fd[role] >= 0 && !make_node(mount_points[role], S_IFREG, 0, err))
            return false;
    return folder_make_all("." JAIL_SCRATCH, 0755, err) &&
           (!vm->driver->takes_descriptors || folder_make_all("proc", 0755, err));
}

static bool attach_mounts(const struct vm *vm, const struct vm_files *mounts, struct error *err)
{
    unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    for (size_t role = 0; role < VM_FILE_COUNT; role++)
        if (mounts->fd[role] >= 0 &&
            move_mount(mounts->fd[role], "", AT_FDCWD, mount_points[role] + 1,
                       MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return fail_errno(err, "attach %s", mount_points[role]);
    if (mount("scratch", "." JAIL_SCRATCH, "tmpfs", inert, SCRATCH_OPTIONS) < 0)
        return fail_errno(err, "mount " JAIL_SCRATCH);
    /* QEMU reopens its memory as /proc/self/fd/N. It sees there no process but itself. */
    if (vm->driver->takes_descriptors &&
        mount("proc", "proc", "proc", inert, "hidepid=ptraceable,subset=pid") < 0)
        return fail_errno(err, "mount /proc");
    return true;
}

static bool begin_root(struct error *err)
{
    return (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
            mount("jail", BUILD_FOLDER, "tmpfs", MS_NOSUID, ROOT_OPTIONS) == 0 &&
            chdir(BUILD_FOLDER) == 0) ||
           fail_errno(err, "mount the root");
}

static bool seal_root(struct error *err)
{
    struct mount_attr sealed = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    return mount_setattr(AT_FDCWD, ".", AT_RECURSIVE, &sealed, sizeof(sealed)) == 0 ||
           fail_errno(err, "make the root read-only");
}

static bool leave_host_root(struct error *err)
{
    return (syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 &&
            chdir("/") == 0) ||
           fail_errno(err, "leave the host's root");
}

bool root_enter(const struct root_plan *plan, const struct vm *vm, const struct vm_files *mounts,
                uid_t vmm_uid, struct error *err)
{
    return begin_root(err) && add_devices(vm->driver, vmm_uid, err) && add_programs(plan, err) &&
           make_mount_points(vm, mounts, err) && seal_root(err) && attach_mounts(vm, mounts, err) &&
           leave_host_root(err);
}

bool root_enter_empty(struct error *err)
{
    return begin_root(err) && seal_root(err) && leave_host_root(err);
}
