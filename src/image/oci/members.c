#include "image/oci/members.h"

#include "base/archives.h"
#include "base/text.h"
#include "image/clean_path.h"

#include <sys/stat.h>

enum {
    BLOCK_SIZE = 16 * KIB
};

struct cursor {
    int fd;
    int64_t at, size;
    uint8_t block[BLOCK_SIZE];
};

static la_ssize_t read_block(struct archive *archive, void *context, const void **data)
{
    struct cursor *cursor = context;
    ssize_t count = pread(cursor->fd, cursor->block, BLOCK_SIZE, cursor->at);
    if (count < 0)
        archive_set_error(archive, errno, "%s", strerror(errno));
    else
        cursor->at += count;
    *data = cursor->block;
    return count;
}

static la_int64_t skip(struct archive *archive, void *context, la_int64_t size)
{
    (void)archive;
    struct cursor *cursor = context;
    int64_t skipped = MAX_OF(MIN_OF(size, cursor->size - cursor->at), 0);
    cursor->at += skipped;
    return skipped;
}

/* "/a/b", however it was spelled. */
static char *normal_name(const char *name)
{
    struct buf normal = {0};
    buf_append_text(&normal, "/");
    path_append_clean(&normal, name);
    return (char *)normal.data;
}

static json_t *link_to(const char *name, const char *target, bool from_top)
{
    autofree char *joined = must_format("%s/../%s", from_top || *target == '/' ? "" : name, target);
    autofree char *normal = normal_name(joined);
    return strlen(normal) <= MEMBERS_MAX_NAME ? json_string_nocheck(normal) : NULL;
}

/* NULL for what no image's archive needs. A sparse file's bytes are not in one piece. */
static json_t *describe(struct archive_entry *entry, const char *name, int64_t offset)
{
    if (archive_entry_hardlink(entry))
        return link_to(name, archive_entry_hardlink(entry), true);
    if (archive_entry_symlink(entry))
        return link_to(name, archive_entry_symlink(entry), false);
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_sparse_count(entry))
        return NULL;
    return json_pack("[II]", (json_int_t)offset, (json_int_t)archive_entry_size(entry));
}

static void add(struct members *members, struct archive_entry *entry, int64_t offset)
{
    const char *name = archive_entry_pathname(entry);
    if (!name || strlen(name) > MEMBERS_MAX_NAME)
        return;
    autofree char *normal = normal_name(name);
    json_t *member = describe(entry, normal, offset);
    if (member)
        json_object_set_new_nocheck(members->by_name, normal, member);
}

bool members_list(int fd, struct tree_pulse pulse, struct members *out, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "examine the archive");
    *out = (struct members){fd, json_object()};
    struct cursor cursor = {fd, 0, status.st_size};
    autoarchive struct archive *archive = archive_read_new();
    archive_read_support_format_tar(archive);
    if (archive_read_open2(archive, &cursor, NULL, read_block, skip, NULL) != ARCHIVE_OK)
        return fail(err, ERR_INVALID, "the file is not a tar archive, plain or with gzip or zstd");

    for (size_t count = 0; count <= MEMBERS_MAX; count++) {
        struct archive_entry *entry = NULL;
        int result = archive_read_next_header(archive, &entry);
        if (result == ARCHIVE_EOF)
            return true;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return fail(err, ERR_INVALID, "the archive is cut short or damaged: %s",
                        reason_of(archive, "it cannot be read"));
        add(out, entry, archive_filter_bytes(archive, 0));
        if (!pulse.beat(pulse.context, err))
            return false;
    }
    out->too_many = true;
    return true;
}

void members_free(struct members *members)
{
    json_decref(members->by_name);
    members->by_name = NULL;
}

bool members_have(const struct members *members, const char *name)
{
    autofree char *normal = normal_name(name);
    return json_object_get(members->by_name, normal);
}

bool members_find(const struct members *members, const char *name, struct extent *out,
                  struct error *err)
{
    autofree char *normal = normal_name(name);
    const json_t *member = json_object_get(members->by_name, normal);
    for (size_t links = 0; json_is_string(member) && links < MEMBERS_MAX_LINKS; links++)
        member = json_object_get(members->by_name, json_string_value(member));
    if (!json_is_array(member))
        return fail(err, ERR_INVALID, "the archive lacks the file '%s'", name);
    *out = (struct extent){members->fd, (uint64_t)json_integer_value(json_array_get(member, 0)),
                           (uint64_t)json_integer_value(json_array_get(member, 1))};
    return true;
}

bool members_read(const struct members *members, const char *name, size_t max_size, struct buf *out,
                  struct error *err)
{
    struct extent member;
    if (!members_find(members, name, &member, err))
        return false;
    if (member.size > max_size)
        return fail(err, ERR_LIMIT, "'%s' is larger than %zu bytes", name, max_size);
    if (!file_read_at(member.fd, buf_reserve(out, member.size), member.size, (off_t)member.offset,
                      err))
        return fail_wrap(err, "'%s'", name);
    buf_commit(out, member.size);
    return true;
}
