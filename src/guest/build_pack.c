#include "base/archives.h"
#include "base/file.h"
#include "base/text.h"
#include "guest/build_layer.h"

#include <archive.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_NAME ".wh..wh..opq"

enum {
    BLOCK_SIZE = 256 * KIB,
    /* A reader holds a sparse file's map in memory. Further holes are written as zeros. */
    SPARSE_RUNS_MAX = 16384,
};

struct packer {
    const struct layer *layer;
    layer_writer *write;
    void *context;
    struct archive *archive;
    struct error *err;
    bool failed; /* and `err` says why */
    uint8_t block[BLOCK_SIZE];
    char attribute_names[XATTR_LIST_MAX];
};

static la_ssize_t write_block(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct packer *packer = context;
    packer->failed =
        packer->failed || !packer->write(packer->context, (struct slice){data, size}, packer->err);
    return packer->failed ? -1 : (la_ssize_t)size;
}

static bool archive_failed(const struct packer *packer, const char *path)
{
    const char *reason = archive_error_string(packer->archive);
    return !packer->failed && fail(packer->err, ERR_INVALID, "cannot archive /%s: %s", path,
                                   reason ? reason : "unknown error");
}

static bool cannot_read(const struct packer *packer, const char *path)
{
    return fail_errno(packer->err, "cannot read /%s", path);
}

static bool put_header(struct packer *packer, struct archive_entry *entry, const char *path)
{
    archive_entry_copy_pathname(entry, path);
    return archive_write_header(packer->archive, entry) >= ARCHIVE_WARN ||
           archive_failed(packer, path);
}

static bool put_marker(struct packer *packer, const char *path)
{
    autoentry struct archive_entry *entry = entry_new();
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, 0);
    return put_header(packer, entry, path);
}

/* The overlay does not list its own. */
static bool add_attributes(struct packer *packer, struct archive_entry *entry, const char *path)
{
    char *names = packer->attribute_names;
    ssize_t size = llistxattr(path, names, XATTR_LIST_MAX);
    if (size < 0)
        return errno == ENOTSUP || cannot_read(packer, path);
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        ssize_t got = lgetxattr(path, name, packer->block, XATTR_SIZE_MAX);
        if (got < 0)
            return cannot_read(packer, path);
        archive_entry_xattr_add_entry(entry, name, packer->block, (size_t)got);
    }
    return true;
}

/* Only a file with a hole gets a map. */
static bool add_sparse_map(struct packer *packer, struct archive_entry *entry, int fd)
{
    const off_t size = archive_entry_size(entry);
    if (!size || lseek(fd, 0, SEEK_HOLE) >= size)
        return true;
    off_t start = 0, end = 0;
    for (int runs = 1; end < size; runs++) {
        if (!file_next_data(fd, &start, &end, packer->err))
            return false;
        if (start == end)
            start = end = size;
        if (runs == SPARSE_RUNS_MAX)
            end = size;
        archive_entry_sparse_add_entry(entry, start, end - start);
    }
    return true;
}

/* libarchive wants to be handed the holes too, but does not look at them: `fd` is then -1. */
static bool put_span(struct packer *packer, int fd, off_t at, off_t end, const char *path)
{
    while (at < end) {
        const size_t size = (size_t)MIN_OF(end - at, (off_t)BLOCK_SIZE);
        if (fd >= 0 && !file_read_at(fd, packer->block, size, at, packer->err))
            return fail_wrap(packer->err, "cannot read /%s", path);
        if (archive_write_data(packer->archive, packer->block, size) != (la_ssize_t)size)
            return archive_failed(packer, path);
        at += (off_t)size;
        pulse_beat(packer->layer->pulse);
    }
    return true;
}

static bool put_file(struct packer *packer, struct archive_entry *entry, const char *path,
                     off_t size)
{
    autoclose int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return cannot_read(packer, path);
    archive_entry_set_size(entry, size);
    if (!add_sparse_map(packer, entry, fd) || !put_header(packer, entry, path))
        return false;
    if (!archive_entry_sparse_reset(entry))
        return put_span(packer, fd, 0, size, path);
    for (la_int64_t at = 0, start = 0, length = 0;
         archive_entry_sparse_next(entry, &start, &length) == ARCHIVE_OK; at = start + length)
        if (!put_span(packer, -1, at, start, path) ||
            !put_span(packer, fd, start, start + length, path))
            return false;
    return true;
}

static bool put_present(struct packer *packer, const struct layer_entry *present)
{
    const char *path = present->path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return cannot_read(packer, path);
    autoentry struct archive_entry *entry = entry_new();
    archive_entry_set_mode(entry, status.st_mode);
    archive_entry_set_uid(entry, status.st_uid);
    archive_entry_set_gid(entry, status.st_gid);
    archive_entry_set_mtime(entry, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    archive_entry_set_rdev(entry, status.st_rdev);
    archive_entry_set_size(entry, 0);
    if (!add_attributes(packer, entry, path))
        return false;
    if (present->first_name) {
        archive_entry_copy_hardlink(entry, present->first_name);
    } else if (S_ISREG(status.st_mode)) {
        return put_file(packer, entry, path, status.st_size);
    } else if (S_ISLNK(status.st_mode)) {
        ssize_t size = readlink(path, (char *)packer->block, PATH_MAX);
        if (size < 0)
            return cannot_read(packer, path);
        packer->block[size] = 0;
        archive_entry_copy_symlink(entry, (const char *)packer->block);
    }
    return put_header(packer, entry, path);
}

static bool put_entry(struct packer *packer, const struct layer_entry *entry)
{
    const char *path = entry->path, *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    pulse_beat(packer->layer->pulse);
    if (text_starts(name, WHITEOUT_PREFIX))
        return fail(packer->err, ERR_INVALID,
                    "an image cannot hold /%s: a name that starts with \"%s\" marks a removal",
                    path, WHITEOUT_PREFIX);
    if (entry->kind == LAYER_PRESENT)
        return put_present(packer, entry);
    if (entry->kind == LAYER_OPAQUE) {
        autofree char *marker = must_format("%s/" OPAQUE_NAME, path);
        return put_present(packer, entry) && put_marker(packer, marker);
    }
    autofree char *marker =
        must_format("%.*s" WHITEOUT_PREFIX "%s", (int)(name - path), path, name);
    return put_marker(packer, marker);
}

bool layer_pack(const struct layer *layer, layer_writer *write, void *context, struct error *err)
{
    /* The calls for extended attributes take no folder. */
    if (fchdir(layer->view) < 0)
        return fail_errno(err, "cannot enter the root filesystem");
    struct archive *archive = archive_write_new();
    autofree struct packer *packer = must_alloc(sizeof(*packer));
    *packer = (struct packer){layer, write, context, archive, err};
    /* Names are bytes. Under SCHILY's keys, libarchive would not read every name back as it was. */
    if (!archive || archive_write_set_format_pax(archive) != ARCHIVE_OK ||
        archive_write_set_options(archive, "hdrcharset=BINARY,xattrheader=LIBARCHIVE") !=
            ARCHIVE_OK ||
        archive_write_set_bytes_per_block(archive, BLOCK_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, packer, NULL, write_block, NULL) != ARCHIVE_OK)
        abort();
    bool packed = true;
    for (size_t i = 0; packed && i < layer->count; i++)
        packed = put_entry(packer, &layer->entry[i]);
    packed = packed && (archive_write_close(archive) == ARCHIVE_OK || archive_failed(packer, ""));
    /* After a failure the archive must not get its end, or it would pass for complete. */
    packer->failed = true;
    archive_write_free(archive);
    return packed;
}
