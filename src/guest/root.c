#include "guest/root.h"

#include "base/file.h"
#include "base/log.h"
#include "guest/disks.h"
#include "guest/reserve.h"
#include "guest/run_folder.h"

#include <sys/mount.h>
#include <sys/stat.h>

struct mount_point {
    const char *type, *path;
    unsigned long flags;
    const char *options;
};

enum {
    RESTRICTED = MS_NOSUID | MS_NODEV | MS_NOEXEC
};

static const struct mount_point devices = {"devtmpfs", "/dev", MS_NOSUID, "mode=755"};
static const struct mount_point sysfs = {"sysfs", "/sys", RESTRICTED};

/*
 * Without redirect_dir a folder of the template cannot be renamed. With xino all files seem to be
 * on one device, as du and find expect.
 */
static const struct mount_point overlay = {"overlay", "/root", MS_NOATIME,
                                           "lowerdir=/template,upperdir=/disk/" DISK_UPPER_FOLDER
                                           ",workdir=/disk/work,redirect_dir=on,xino=on"};

static const struct mount_point system_mounts[] = {
    {"proc", "/proc", RESTRICTED},
    {"devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"tmpfs", "/dev/shm", MS_NOSUID | MS_NODEV, "mode=1777"},
    {"tmpfs", "/run", MS_NOSUID | MS_NODEV, "mode=755,size=20%"},
};

static const char *const device_links[][2] = {
    {"/proc/self/fd", "/dev/fd"},
    {"/proc/self/fd/0", "/dev/stdin"},
    {"/proc/self/fd/1", "/dev/stdout"},
    {"/proc/self/fd/2", "/dev/stderr"},
};

/* Container engines keep overlays in these, and an overlay cannot write to another. */
static const char *const engine_folders[][2] = {
    {"docker", "/var/lib/docker"},
    {"containerd", "/var/lib/containerd"},
};

/* Replaces a file or a dangling link that a template has there. */
static bool make_folder(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return true;
    unlink(path);
    return folder_make_all(path, 0755, err);
}

/* Replaces a link, which may lead anywhere. */
static bool make_file(const char *path, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
        return true;
    autoclose int file = -1;
    return file_create(AT_FDCWD, path, 0644, &file, err);
}

static bool mount_at(const struct mount_point *point, struct error *err)
{
    return make_folder(point->path, err) &&
           (mount(point->type, point->path, point->type, point->flags, point->options) == 0 ||
            fail_errno(err, "mount %s on %s", point->type, point->path));
}

bool root_bind(int dir, const char *source, const char *target, struct error *err)
{
    autoclose int tree = open_tree(dir, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct stat status;
    if (tree < 0 || fstat(tree, &status) < 0)
        return fail_errno(err, "open the source of %s", target);
    return (S_ISDIR(status.st_mode) ? make_folder(target, err) : make_file(target, err)) &&
           (move_mount(tree, "", AT_FDCWD, target,
                       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0 ||
            fail_errno(err, "mount %s", target));
}

/* A plain chroot would forbid user namespaces and pivot_root to everything that runs later. */
static bool switch_root(struct error *err)
{
    return (chdir(overlay.path) == 0 && mount(".", "/", NULL, MS_MOVE, NULL) == 0 &&
            chroot(".") == 0 && chdir("/") == 0) ||
           fail_errno(err, "switch to the new root");
}

static bool mount_system(struct error *err)
{
    autoclose int hidden_run = open("/run", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!mount_at(&devices, err) || !mount_at(&sysfs, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(system_mounts); i++)
        if (!mount_at(&system_mounts[i], err))
            return false;
    for (size_t i = 0; i < COUNT_OF(device_links); i++)
        if (symlink(device_links[i][0], device_links[i][1]) < 0)
            return fail_errno(err, "link %s", device_links[i][1]);
    if (hidden_run >= 0 && !run_folder_fill(hidden_run, "/run", err))
        log_warning("airlock agent: %s", err->text);
    return true;
}

static bool make_shared_folder(const char *path, struct error *err)
{
    return file_exists(AT_FDCWD, path) ||
           (make_folder(path, err) && (chmod(path, 01777) == 0 || fail_errno(err, "%s", path)));
}

/* A sandbox can do without these, as it must if its template has something else in their place. */
static void add_folders(int disk)
{
    struct error err;
    if (!make_shared_folder("/tmp", &err) || !make_shared_folder("/run/lock", &err))
        log_warning("airlock agent: %s", err.text);
    for (size_t i = 0; i < COUNT_OF(engine_folders); i++) {
        mkdirat(disk, engine_folders[i][0], 0711);
        if (!root_bind(disk, engine_folders[i][0], engine_folders[i][1], &err))
            log_warning("airlock agent: %s", err.text);
    }
}

static bool mount_overlay(int disk, struct error *err)
{
    if (!make_folder("/disk/" DISK_UPPER_FOLDER, err) || !make_folder("/disk/work", err))
        return false;
    if (mount_at(&overlay, err))
        return true;
    /* A disk from an older agent has no reserve, but these, if empty, can stand in for it. */
    for (size_t i = 0; i < COUNT_OF(engine_folders); i++)
        unlinkat(disk, engine_folders[i][0], AT_REMOVEDIR);
    return mount_at(&overlay, err);
}

bool root_enter(struct error *err)
{
    autoclose int disk = -1;
    if (!mount_at(&devices, err) || !mount_at(&sysfs, err) ||
        !disks_mount("/template", "/disk", err) ||
        !file_open(AT_FDCWD, "/disk", O_RDONLY | O_DIRECTORY, &disk, err))
        return false;
    struct reserve reserve = reserve_release(disk, disks_open_settings());
    /* The system's mounts come after the switch, so that a template's links resolve within it. */
    bool entered = mount_overlay(disk, err) && switch_root(err) && mount_system(err);
    if (entered)
        add_folders(disk);
    reserve_restore(&reserve);
    return entered;
}

bool root_share_mounts(struct error *err)
{
    return mount(NULL, "/", NULL, MS_REC | MS_SHARED, NULL) == 0 ||
           fail_errno(err, "make the mounts shared");
}
