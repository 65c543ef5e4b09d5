#include "base/archives.h"
#include "base/text.h"
#include "image/dockerfile/context.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    BLOCK_SIZE = 256 * KIB,
    /* So that a touch changes no byte. The step gives the files its own time. */
    FIXED_TIME = 946684800,
};

struct packer {
    const struct context *context;
    struct byte_sink sink;
    struct archive *archive;
    uint8_t *block;
    struct error *err;
    bool failed; /* and `err` says why */
};

static la_ssize_t write_block(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct packer *packer = context;
    packer->failed = packer->failed || !packer->sink.write(packer->sink.context,
                                                           (struct slice){data, size}, packer->err);
    return packer->failed ? -1 : (la_ssize_t)size;
}

static bool archive_failed(const struct packer *packer, const char *path)
{
    return !packer->failed && fail(packer->err, ERR_INVALID, "cannot archive %s: %s", path,
                                   reason_of(packer->archive, "it is damaged"));
}

static bool pack_contents(struct packer *packer, int fd, const char *path, off_t size)
{
    for (off_t at = 0; at < size; at += BLOCK_SIZE) {
        size_t piece = (size_t)MIN_OF(size - at, (off_t)BLOCK_SIZE);
        if (!file_read_at(fd, packer->block, piece, at, packer->err))
            return fail_wrap(packer->err, "%s", path);
        if (archive_write_data(packer->archive, packer->block, piece) != (la_ssize_t)piece)
            return archive_failed(packer, path);
    }
    return true;
}

static bool pack_entry(struct packer *packer, const struct context_entry *from)
{
    autoclose int place = context_open(packer->context, from->path, O_PATH), fd = -1;
    struct stat status;
    if (place < 0 || fstat(place, &status) < 0 ||
        (S_ISREG(status.st_mode) &&
         (fd = context_open(packer->context, from->path, O_RDONLY | O_NONBLOCK)) < 0))
        return fail_errno(packer->err, "cannot read %s", from->path);
    autoentry struct archive_entry *entry = entry_new();
    off_t size = fd < 0 ? 0 : status.st_size;
    archive_entry_copy_pathname(entry, from->name);
    archive_entry_set_mode(entry, status.st_mode);
    archive_entry_set_size(entry, size);
    archive_entry_set_mtime(entry, FIXED_TIME, 0);
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX] = "";
        if (readlinkat(place, "", target, sizeof(target) - 1) < 0)
            return fail_errno(packer->err, "cannot read the link %s", from->path);
        archive_entry_copy_symlink(entry, target);
    }
    if (archive_write_header(packer->archive, entry) < ARCHIVE_WARN)
        return archive_failed(packer, from->path);
    return pack_contents(packer, fd, from->path, size);
}

static bool pack_entries(struct packer *packer, const struct parcel *parcel)
{
    autoarchive struct archive *archive = archive_write_new();
    packer->archive = archive;
    /* GNU's format keeps names as bytes, where pax would want to know their character set. */
    if (!archive || archive_write_set_format_gnutar(archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(archive, BLOCK_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, packer, NULL, write_block, NULL) != ARCHIVE_OK)
        abort();
    bool ok = true;
    for (size_t i = 0; ok && i < parcel->entry_count; i++)
        ok = (i && text_equal(parcel->entry[i].name, parcel->entry[i - 1].name)) ||
             pack_entry(packer, &parcel->entry[i]);
    ok = ok && (archive_write_close(archive) == ARCHIVE_OK || archive_failed(packer, "the files"));
    /* After a failure the tar must not get its end, or it would pass for complete. */
    packer->failed = true;
    return ok;
}

static struct archive *new_reader(int (*support_format)(struct archive *))
{
    struct archive *archive = archive_read_new();
    if (!archive || archive_read_support_filter_gzip(archive) != ARCHIVE_OK ||
        archive_read_support_filter_bzip2(archive) != ARCHIVE_OK ||
        archive_read_support_filter_xz(archive) != ARCHIVE_OK ||
        archive_read_support_filter_zstd(archive) != ARCHIVE_OK ||
        support_format(archive) != ARCHIVE_OK)
        abort();
    return archive;
}

static bool read_first_header(struct archive *archive, int fd)
{
    struct archive_entry *entry = NULL;
    if (archive_read_open_fd(archive, fd, BLOCK_SIZE) != ARCHIVE_OK)
        return false;
    int status = archive_read_next_header(archive, &entry);
    return status == ARCHIVE_OK || status == ARCHIVE_WARN;
}

bool context_is_archive(const struct context *context, const char *path)
{
    autoclose int fd = context_open(context, path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    autoarchive struct archive *archive = new_reader(archive_read_support_format_tar);
    return read_first_header(archive, fd);
}

static bool decompress(struct packer *packer, const char *path)
{
    autoclose int fd = context_open(packer->context, path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return fail_errno(packer->err, "cannot read %s", path);
    autoarchive struct archive *archive = new_reader(archive_read_support_format_raw);
    la_ssize_t got = -1;
    if (read_first_header(archive, fd))
        while ((got = archive_read_data(archive, packer->block, BLOCK_SIZE)) > 0)
            if (write_block(archive, packer, packer->block, (size_t)got) < 0)
                return false;
    return got == 0 || fail(packer->err, ERR_INVALID, "cannot unpack %s: %s", path,
                            reason_of(archive, "it is damaged"));
}

bool parcel_write(const struct context *context, const struct parcel *parcel, struct byte_sink sink,
                  struct error *err)
{
    autofree uint8_t *block = must_alloc(BLOCK_SIZE);
    struct packer packer = {context, sink, .block = block, .err = err};
    return parcel->archive_path ? decompress(&packer, parcel->archive_path)
                                : pack_entries(&packer, parcel);
}
