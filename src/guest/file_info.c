#include "guest/file_info.h"

#include "base/clock.h"
#include "base/text.h"
#include "guest/file_attributes.h"
#include "guest/paths.h"

static enum file_type type_of(mode_t mode)
{
    if (S_ISREG(mode))
        return FILE_TYPE_REGULAR;
    if (S_ISDIR(mode))
        return FILE_TYPE_FOLDER;
    return S_ISLNK(mode) ? FILE_TYPE_LINK : FILE_TYPE_OTHER;
}

int64_t file_modified_ns(const struct stat *status)
{
    const int64_t max_seconds = INT64_MAX / NS_PER_SECOND - 1;
    int64_t seconds = MAX_OF(MIN_OF(status->st_mtim.tv_sec, max_seconds), -max_seconds);
    return seconds * NS_PER_SECOND + status->st_mtim.tv_nsec;
}

static void put_name(struct buf *out, uint16_t tag, const struct buf *file, uint32_t id)
{
    struct slice name = account_name_of(buf_slice(file), id);
    bool usable = name.size && name.size <= FILE_OWNER_MAX_SIZE && !memchr(name.data, 0, name.size);
    autofree char *number = usable ? NULL : must_format("%u", id);
    wire_put_bytes(out, tag, usable ? name : text_slice(number));
}

static void put_link(struct buf *out, const char *path)
{
    char text[PATH_MAX] = "";
    IGNORE(readlink(path, text, sizeof(text) - 1));
    wire_put_text(out, FILE_TAG_LINK_TEXT, text);

    autofree char *resolved = realpath(path, NULL);
    if (!resolved) {
        autofree char *folder = path_parent(path);
        autofree char *joined = text[0] == '/' ? must_strdup(text) : path_join(folder, text);
        resolved = path_resolve(joined, "/");
    }
    if (strlen(resolved) <= GUEST_PATH_MAX_SIZE)
        wire_put_text(out, FILE_TAG_LINK_RESOLVED, resolved);
    struct stat target;
    if (stat(path, &target) == 0 && !S_ISLNK(target.st_mode)) {
        wire_put_number(out, FILE_TAG_TARGET_TYPE, type_of(target.st_mode));
        wire_put_number(out, FILE_TAG_TARGET_MODE, target.st_mode & FILE_MODE_BITS);
    }
}

void file_info_put(struct buf *out, const char *path, const struct stat *status,
                   const struct account_files *names)
{
    wire_put_text(out, FILE_TAG_PATH, path);
    wire_put_number(out, FILE_TAG_TYPE, type_of(status->st_mode));
    wire_put_number(out, FILE_TAG_MODE, status->st_mode & FILE_MODE_BITS);
    wire_put_number(out, FILE_TAG_UID, status->st_uid);
    wire_put_number(out, FILE_TAG_GID, status->st_gid);
    put_name(out, FILE_TAG_OWNER, &names->passwd, status->st_uid);
    put_name(out, FILE_TAG_GROUP, &names->group, status->st_gid);
    wire_put_number(out, FILE_TAG_SIZE, (uint64_t)MAX_OF(status->st_size, 0));
    wire_put_number(out, FILE_TAG_LINK_COUNT, status->st_nlink);
    wire_put_number(out, FILE_TAG_MODIFIED_NS, (uint64_t)file_modified_ns(status));
    autobuf struct buf attributes = {0};
    attributes_read(path, &attributes);
    wire_put_bytes(out, FILE_TAG_ATTRIBUTES, buf_slice(&attributes));
    if (S_ISLNK(status->st_mode))
        put_link(out, path);
}

void file_info_send(struct worker *worker, const char *path, const struct stat *status)
{
    size_t start = wire_begin(&worker->outbox, FILE_INFO);
    file_info_put(&worker->outbox, path, status, &worker->names);
    wire_end(&worker->outbox, start);
}

bool file_info_report(struct worker *worker, const char *path, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return path_missing(err, "find", path);
    file_info_send(worker, path, &status);
    return true;
}

bool path_missing(struct error *err, const char *action, const char *path)
{
    if (errno == ENOTDIR)
        errno = ENOENT;
    return fail_errno(err, "cannot %s %s", action, path);
}
