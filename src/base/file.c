#include "base/file.h"

#include "base/io.h"
#include "base/text.h"

#include <dirent.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    READ_STEP = 16 * KIB,
    SPARE_ROOM_SIZE = 32 * MIB,
};

bool file_open(int dir, const char *name, int flags, int *out, struct error *err)
{
    *out = openat(dir, name, flags | O_CLOEXEC, 0600);
    return *out >= 0 || fail_errno(err, "open %s", name);
}

bool file_create(int dir, const char *name, mode_t mode, int *out, struct error *err)
{
    unlinkat(dir, name, 0);
    autoclose int fd = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || fchmod(fd, mode) < 0)
        return fail_errno(err, "create %s", name);
    *out = fd_move(&fd);
    return true;
}

bool file_exists(int dir, const char *name)
{
    struct stat status;
    return fstatat(dir, name, &status, 0) == 0;
}

bool file_read(int dir, const char *name, size_t max_size, struct buf *out, struct error *err)
{
    autoclose int fd = -1;
    if (!file_open(dir, name, O_RDONLY, &fd, err))
        return false;
    buf_clear(out);
    for (size_t got = 1; got;) {
        if (!io_read_some(fd, buf_reserve(out, READ_STEP), READ_STEP, &got, wait_for(0), err))
            return fail_wrap(err, "%s", name);
        buf_commit(out, got);
        if (out->size > max_size)
            return fail(err, ERR_LIMIT, "%s is larger than %zu bytes", name, max_size);
    }
    return true;
}

bool file_set(int dir, const char *name, const char *text, struct error *err)
{
    autoclose int fd = -1;
    return file_open(dir, name, O_WRONLY, &fd, err) &&
           (io_write_all(fd, text, strlen(text), wait_for(0), err) || fail_wrap(err, "%s", name));
}

bool file_replace(int dir, const char *name, struct slice contents, mode_t mode, struct error *err)
{
    autofree char *draft = must_format("%s.new", name);
    autoclose int fd = -1;
    if (!file_create(dir, draft, mode, &fd, err))
        return false;
    if (file_write_at(fd, contents.data, contents.size, 0, err) && file_sync(fd, err) &&
        (renameat(dir, draft, dir, name) == 0 || fail_errno(err, "rename")) && file_sync(dir, err))
        return true;
    unlinkat(dir, draft, 0);
    return fail_wrap(err, "save %s", name);
}

bool file_sync(int fd, struct error *err)
{
    return fsync(fd) == 0 || fail_errno(err, "flush to disk");
}

bool file_read_at(int fd, void *data, size_t size, off_t offset, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (uint8_t *)data + done, size - done, offset + (off_t)done);
        if (count == 0)
            return fail(err, ERR_INVALID, "the file ends too early");
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return fail_errno(err, "read");
    }
    return true;
}

bool file_write_at(int fd, const void *data, size_t size, off_t offset, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const uint8_t *)data + done, size - done, offset + (off_t)done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return fail_errno(err, "write");
    }
    return true;
}

bool file_next_data(int fd, off_t *start, off_t *end, struct error *err)
{
    *start = lseek(fd, *end, SEEK_DATA);
    if (*start < 0 && errno == ENXIO) {
        *start = *end;
        return true;
    }
    if (*start >= 0)
        *end = lseek(fd, *start, SEEK_HOLE);
    return (*start >= 0 && *end >= 0) || fail_errno(err, "seek");
}

bool file_check_room(int fd, uint64_t size, struct error *err)
{
    struct statfs filesystem;
    if (fstatfs(fd, &filesystem) < 0)
        return fail_errno(err, "measure the host's disk");
    uint64_t room = filesystem.f_bavail * (uint64_t)filesystem.f_frsize;
    /* A filesystem with no limit has no size. */
    return room >= size + SPARE_ROOM_SIZE || !filesystem.f_blocks ||
           fail(err, ERR_NO_SPACE, "the host's disk is full: %zu MiB are needed, and %zu are free",
                (size + SPARE_ROOM_SIZE + MIB - 1) / MIB, room / MIB);
}

bool file_reflink(int from, int to)
{
    return ioctl(to, FICLONE, from) == 0;
}

bool file_copy(int from, int to, struct error *err)
{
    if (file_reflink(from, to))
        return true;
    struct stat status;
    if (fstat(from, &status) < 0 || ftruncate(to, status.st_size) < 0)
        return fail_errno(err, "size the copy");
    for (off_t at = 0, end = 0; file_next_data(from, &at, &end, err);) {
        if (at == end)
            return true;
        if (lseek(to, at, SEEK_SET) < 0)
            return fail_errno(err, "seek");
        while (at < end)
            if (sendfile(to, from, &at, (size_t)(end - at)) <= 0)
                return fail_errno(err, "copy");
    }
    return false;
}

bool folder_open(int dir, const char *name, mode_t mode, int *out, struct error *err)
{
    bool made = mkdirat(dir, name, mode) == 0;
    if (!made && errno != EEXIST)
        return fail_errno(err, "create folder %s", name);
    autoclose int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (made && fchmod(fd, mode) < 0))
        return fail_errno(err, "open folder %s", name);
    *out = fd_move(&fd);
    return true;
}

bool folder_make_all(const char *path, mode_t mode, struct error *err)
{
    autofree char *partial = must_strdup(path);
    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] && path[end] != '/')
            continue;
        partial[end] = 0;
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return fail_errno(err, "create folder %s", partial);
        partial[end] = path[end];
    }
    return true;
}

bool file_remove_tree(int dir, const char *name, struct error *err)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return fail_errno(err, "remove %s", name);
    autoclose int folder = -1;
    autonames struct names entries = {0};
    if (!file_open(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, &folder, err) ||
        !folder_list(folder, &entries, err))
        return false;
    for (size_t i = 0; i < entries.count; i++)
        if (!file_remove_tree(folder, entries.name[i], err))
            return false;
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 || fail_errno(err, "remove %s", name);
}

void names_add(struct names *names, const char *name)
{
    /* The room doubles at each power of two. */
    if (!(names->count & (names->count - 1)))
        names->name = must_realloc(names->name, 2 * (names->count + 1) * sizeof(char *));
    names->name[names->count++] = must_strdup(name);
    names->name[names->count] = NULL;
}

bool names_have(const struct names *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (text_equal(names->name[i], name))
            return true;
    return false;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(struct names *names)
{
    if (names->count)
        qsort(names->name, names->count, sizeof(*names->name), compare_names);
}

void names_free(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->name[i]);
    free(names->name);
    *names = (struct names){0};
}

bool folder_list(int dir, struct names *out, struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandirat(dir, ".", &entries, NULL, NULL);
    if (count < 0)
        return fail_errno(err, "list a folder");
    for (int i = 0; i < count; i++) {
        if (!text_equal(entries[i]->d_name, ".") && !text_equal(entries[i]->d_name, ".."))
            names_add(out, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return true;
}
