#include "node/machine_files.h"

#include "node/layout.h"

#include <sys/stat.h>

bool machine_open_folder(const struct site *site, const char *id, int *out, struct error *err)
{
    if (file_open(site->machines, id, O_RDONLY | O_DIRECTORY, out, err))
        return true;
    return err->sys == ENOENT && fail(err, ERR_NOT_FOUND, "the files of %s are gone", id);
}

bool machine_has_snapshot(const char *id)
{
    return file_exists(AT_FDCWD, machine_path(id, SNAPSHOT_FILE).text);
}

bool machine_is_unflushed(const char *id)
{
    return file_exists(AT_FDCWD, machine_path(id, UNFLUSHED_FILE).text);
}

bool machine_read_exit_note(const char *id, char out[ERROR_TEXT_SIZE])
{
    char note[ERROR_TEXT_SIZE];
    autoclose int fd = open(machine_path(id, EXIT_NOTE_FILE).text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, note, sizeof(note));
    if (size > 0)
        text_printable(out, ERROR_TEXT_SIZE, note, (size_t)size);
    return size > 0;
}

uint64_t machine_file_size(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, 0) == 0 ? (uint64_t)status.st_blocks * S_BLKSIZE : 0;
}

bool machine_sync_file(int folder, const char *name, struct error *err)
{
    autoclose int fd = -1;
    return file_open(folder, name, O_RDONLY, &fd, err) && file_sync(fd, err);
}

bool machine_copy_in(int source, int folder, const char *name, mode_t mode, struct error *err)
{
    autoclose int copy = -1;
    struct stat status;
    if (fstat(source, &status) < 0)
        return fail_errno(err, "examine %s", name);
    return file_create(folder, name, mode, &copy, err) &&
           (file_reflink(source, copy) ||
            (file_check_room(copy, (uint64_t)status.st_blocks * S_BLKSIZE, err) &&
             file_copy(source, copy, err)) ||
            fail_wrap(err, "copy the %s", name));
}

bool machine_copy_disk(int from, int to, struct error *err)
{
    autoclose int disk = -1;
    return file_open(from, DISK_FILE, O_RDONLY, &disk, err) &&
           machine_copy_in(disk, to, DISK_FILE, JAIL_MAY_WRITE, err);
}

bool machine_share_file(int from, int to, const char *name, struct error *err)
{
    return machine_share_file_as(from, name, to, name, err);
}

bool machine_share_file_as(int from, const char *source, int to, const char *name,
                           struct error *err)
{
    autoclose int file = -1;
    /* Not every filesystem has links, and each limits their number. */
    return linkat(from, source, to, name, 0) == 0 ||
           (file_open(from, source, O_RDONLY, &file, err) &&
            machine_copy_in(file, to, name, JAIL_MAY_READ, err) &&
            machine_sync_file(to, name, err));
}

static off_t filesystem_size(uint32_t disk_mib)
{
    return (off_t)((disk_mib + DISK_OVERHEAD_MIB) * MIB);
}

bool machine_size_disk(int folder, uint32_t disk_mib, struct error *err)
{
    autoclose int disk = -1;
    return file_open(folder, DISK_FILE, O_WRONLY, &disk, err) &&
           (ftruncate(disk, filesystem_size(disk_mib)) == 0 || fail_errno(err, "size the disk"));
}

static off_t length_of(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, 0) == 0 ? status.st_size : -1;
}

bool machine_check_disk(int folder, uint32_t disk_mib, struct error *err)
{
    return length_of(folder, DISK_FILE) >= filesystem_size(disk_mib) ||
           fail(err, ERR_PRECONDITION, "its disk is damaged: the file is missing or cut short");
}

bool machine_open_snapshot(const struct site *site, int folder, struct manifest *manifest,
                           int *snapshot, struct error *err)
{
    if (!manifest_read(folder, manifest, err))
        return (err->kind == ERR_INVALID || err->sys == ENOENT) &&
               fail(err, ERR_UNUSABLE, "the snapshot is damaged: its manifest cannot be read");
    if (!machine_check_disk(folder, manifest->spec.disk_mib, err) ||
        !manifest_check(manifest, &site->host, err))
        return false;
    if (!file_exists(folder, SNAPSHOT_FILE) ||
        length_of(folder, MEMORY_FILE) != (off_t)(manifest->spec.memory_mib * MIB))
        return fail(err, ERR_UNUSABLE,
                    "the snapshot is damaged: a file of its memory is missing or cut short");
    return file_open(folder, SNAPSHOT_FILE, O_RDONLY, snapshot, err);
}
