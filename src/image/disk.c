#include "image/disk.h"

#include "base/program.h"
#include "base/text.h"
#include "wire/machine.h"

#include <sys/mman.h>

enum {
    FORMAT_TIMEOUT_MS = 60 * 1000,
    /* ext4's smallest journal. Each one is written all over in time, and then costs every copy. */
    SMALL_JOURNAL_MIB = 4,
    LARGE_JOURNAL_MIB = 16,
    LARGE_DISK_MIB = 1024,
    BLOCK_GROUP_MIB = 128,
    /* Growing repeats the first group's count, so even a tiny disk starts with this many. */
    INODES_PER_GROUP = 8192,
};

/*
 * Spelled out, as the host's defaults may be newer than the guest's kernel. With meta_bg a
 * filesystem grows to any size without reserved tables; with uninit_bg, without writing new ones.
 */
static const char features[] = "none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,"
                               "meta_bg,sparse_super,large_file,huge_file,dir_nlink,extra_isize,"
                               "uninit_bg";

bool disk_make_blank(uint32_t disk_mib, int *out, struct error *err)
{
    if (disk_mib < DISK_MIN_MIB || disk_mib > DISK_MAX_MIB)
        return fail(err, ERR_INVALID, "a disk has %d to %d MiB", DISK_MIN_MIB, DISK_MAX_MIB);
    autoclose int disk = memfd_create("blank-disk", MFD_CLOEXEC);
    autoclose int inherited = disk < 0 ? -1 : dup(disk);
    if (inherited < 0 || ftruncate(disk, (off_t)(DISK_VIRTUAL_MIB * MIB)) < 0)
        return fail_errno(err, "create a blank disk");

    uint32_t total_mib = disk_mib + DISK_OVERHEAD_MIB;
    uint32_t groups = (total_mib + BLOCK_GROUP_MIB - 1) / BLOCK_GROUP_MIB;
    autofree char *inodes = must_format("-N%u", groups * INODES_PER_GROUP);
    autofree char *journal =
        must_format("-Jsize=%d", disk_mib < LARGE_DISK_MIB ? SMALL_JOURNAL_MIB : LARGE_JOURNAL_MIB);
    autofree char *path = must_format("/proc/self/fd/%d", inherited);
    autofree char *size = must_format("%uM", total_mib);
    const char *const argv[] = {
        "mke2fs", "-qF",    "-text4", "-b4096",
        "-I256",  "-m0",    "-G128",  inodes,
        "-O",     features, journal,  "-Enodiscard,assume_storage_prezeroed=1,root_owner=0:0",
        path,     size,     NULL,
    };
    autobuf struct buf output = {0};
    if (!program_run(argv, &output, wait_for(FORMAT_TIMEOUT_MS), err))
        return fail_wrap(err, "format a blank disk");
    *out = fd_move(&disk);
    return true;
}
