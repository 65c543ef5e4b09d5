#include "guest/disks.h"

#include "base/file.h"
#include "base/reader.h"
#include "wire/machine.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statfs.h>

#define EXT4_IOC_RESIZE_FS _IOW('f', 16, uint64_t)

enum {
    EXT4_BLOCK_SIZE = 4 * KIB,
    /* Of the superblock's count of blocks. Its upper half is 0 below 16 TiB. */
    EXT4_BLOCK_COUNT_AT = 1024 + 4,
    EXT4_BLOCK_COUNT_WIDTH = 4,
    EXT4_LABEL_AT = 1024 + 120,
};

/* Unused inode tables are never read, so zeroing them would only fill the host's sparse file. */
#define OWN_DISK_OPTIONS "noinit_itable,no_prefetch_block_bitmaps,discard"

static int own_filesystem = -1;
static uint64_t own_blocks;
static const char *own_device, *modules_device;
static bool used;

enum role {
    TEMPLATE,
    OWN,
    MODULES,
    ROLE_COUNT
};

static enum role role_of(int device)
{
    int read_only = 0;
    if (ioctl(device, BLKROGET, &read_only) < 0 || !read_only)
        return OWN;
    char label[sizeof(MODULES_DISK_LABEL)] = "";
    return pread(device, label, sizeof(label), EXT4_LABEL_AT) > 0 &&
                   memcmp(label, MODULES_DISK_LABEL, sizeof(label)) == 0
               ? MODULES
               : TEMPLATE;
}

/* Their order depends on the VMM. */
static bool find_disks(const char *found[ROLE_COUNT], struct error *err)
{
    static const char *const devices[] = {"/dev/vda", "/dev/vdb", "/dev/vdc"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        autoclose int device = open(devices[i], O_RDONLY | O_CLOEXEC);
        if (device >= 0)
            found[role_of(device)] = devices[i];
    }
    return (found[TEMPLATE] && found[OWN]) || fail(err, ERR_NOT_FOUND, "there is no %s virtio disk",
                                                   found[TEMPLATE] ? "writable" : "read-only");
}

static bool read_block_count(const char *device, struct error *err)
{
    autoclose int disk = -1;
    uint8_t count[EXT4_BLOCK_COUNT_WIDTH];
    if (!file_open(AT_FDCWD, device, O_RDONLY, &disk, err) ||
        !file_read_at(disk, count, sizeof(count), EXT4_BLOCK_COUNT_AT, err))
        return false;
    struct reader reader = rd_start((struct slice){count, sizeof(count)});
    own_blocks = rd_le(&reader, sizeof(count));
    return true;
}

bool disks_mount(const char *template_path, const char *own_path, struct error *err)
{
    const char *found[ROLE_COUNT] = {0};
    if (!find_disks(found, err) || !folder_make_all(template_path, 0755, err) ||
        !folder_make_all(own_path, 0755, err))
        return false;
    const char *own = found[OWN];
    modules_device = found[MODULES];
    if (mount(found[TEMPLATE], template_path, "ext4", MS_RDONLY, NULL) < 0)
        return fail_errno(err, "mount the template as ext4");
    if (mount(own, own_path, "ext4", MS_NOATIME, OWN_DISK_OPTIONS) < 0)
        return fail_errno(err, "mount the writable disk as ext4");
    if (!read_block_count(own, err) ||
        !file_open(AT_FDCWD, own_path, O_RDONLY | O_DIRECTORY, &own_filesystem, err))
        return false;
    own_device = own;
    used = file_exists(own_filesystem, DISK_UPPER_FOLDER);
    return true;
}

int disks_open_settings(void)
{
    autofree char *path = must_format("/sys/fs/ext4%s", strrchr(own_device, '/'));
    return open(path, O_PATH | O_CLOEXEC);
}

const char *disks_modules_device(void)
{
    return modules_device;
}

bool disks_were_used(void)
{
    return used;
}

static bool set_option(const char *option, struct error *err)
{
    autoclose int settings = fspick(own_filesystem, "", FSPICK_CLOEXEC | FSPICK_EMPTY_PATH);
    return (settings >= 0 && fsconfig(settings, FSCONFIG_SET_FLAG, option, NULL, 0) == 0 &&
            fsconfig(settings, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) == 0) ||
           fail_errno(err, "remount the disk with %s", option);
}

bool disks_grow(uint64_t disk_mib, struct error *err)
{
    if (disk_mib > DISK_MAX_MIB)
        return fail(err, ERR_INVALID, "a disk has at most %d MiB", DISK_MAX_MIB);
    uint64_t blocks = (disk_mib + DISK_OVERHEAD_MIB) * (MIB / EXT4_BLOCK_SIZE);
    /* Root may have run resize2fs. That gains it nothing, but must not keep it from booting. */
    if (blocks == own_blocks || (blocks < own_blocks && used))
        return true;
    if (blocks < own_blocks)
        return fail(err, ERR_INVALID, "the disk cannot shrink to %u MiB", (unsigned)disk_mib);

    /*
     * Under noinit_itable, ext4 zeroes the new inode tables while it grows. Under init_itable it
     * leaves them to a thread, which going back to noinit_itable then stops.
     */
    if (!set_option("init_itable", err))
        return false;
    bool grown = ioctl(own_filesystem, EXT4_IOC_RESIZE_FS, &blocks) == 0 ||
                 fail_errno(err, "grow the disk to %u MiB", (unsigned)disk_mib);
    if (grown)
        own_blocks = blocks;
    return set_option("noinit_itable", err) && grown;
}

void disks_measure(struct agent_stats *stats)
{
    struct statfs usage;
    if (fstatfs(own_filesystem, &usage) < 0)
        return;
    stats->disk_total_bytes = usage.f_blocks * (uint64_t)usage.f_bsize;
    stats->disk_used_bytes = (usage.f_blocks - usage.f_bfree) * (uint64_t)usage.f_bsize;
}

void disks_flush(void)
{
    syncfs(own_filesystem);
}

int disks_own_folder(void)
{
    return own_filesystem;
}
