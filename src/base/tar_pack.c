#include "base/file.h"
#include "base/tar.h"
#include "base/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

enum {
    BLOCK_SIZE = 256 * KIB
};

struct packer {
    const struct tar_packing *packing;
    struct archive *archive;
    struct archive_entry_linkresolver *hard_links;
    uint8_t *block;
    struct error *err;
    bool failed; /* and `err` says why */
};

static la_ssize_t write_block(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct packer *packer = context;
    const struct tar_packing *packing = packer->packing;
    /* After a failure the archive must not get its end, or it would pass for complete. */
    packer->failed = packer->failed ||
                     !packing->write(packing->context, (struct slice){data, size}, packer->err);
    return packer->failed ? -1 : (la_ssize_t)size;
}

static bool archive_failed(const struct packer *packer, const char *path)
{
    const char *reason = archive_error_string(packer->archive);
    return !packer->failed && fail(packer->err, ERR_INVALID, "cannot archive %s: %s", path,
                                   reason ? reason : "unknown error");
}

static void entry_drop(struct archive_entry **entry)
{
    archive_entry_free(*entry);
}

/* `*size` is what must follow: nothing for a second name of a file. */
static bool put_header(struct packer *packer, const char *name, const struct stat *status,
                       const char *link_text, uint64_t *size)
{
    __attribute__((cleanup(entry_drop))) struct archive_entry *entry = archive_entry_new();
    if (!entry)
        abort();
    archive_entry_copy_stat(entry, status);
    archive_entry_copy_pathname(entry, name);
    if (link_text)
        archive_entry_copy_symlink(entry, link_text);
    struct archive_entry *deferred = NULL;
    if (S_ISREG(status->st_mode))
        archive_entry_linkify(packer->hard_links, &entry, &deferred);
    *size = archive_entry_hardlink(entry) ? 0 : (uint64_t)status->st_size;
    return archive_write_header(packer->archive, entry) >= ARCHIVE_WARN ||
           archive_failed(packer, name);
}

static bool pack_file(struct packer *packer, int fd, const char *path, const char *name,
                      const struct stat *status)
{
    uint64_t left = 0;
    if (!put_header(packer, name, status, NULL, &left))
        return false;
    while (left) {
        ssize_t got = read(fd, packer->block, MIN_OF(left, (uint64_t)BLOCK_SIZE));
        if (got < 0)
            return fail_errno(packer->err, "cannot read %s", path);
        if (got == 0)
            return fail(packer->err, ERR_CONFLICT, "%s shrank while it was read", path);
        if (archive_write_data(packer->archive, packer->block, (size_t)got) != got)
            return archive_failed(packer, path);
        left -= (uint64_t)got;
    }
    return true;
}

static bool pack_link(struct packer *packer, const char *path, const char *name,
                      const struct stat *status)
{
    autofree char *text = must_alloc(PATH_MAX);
    uint64_t size = 0;
    if (readlink(path, text, PATH_MAX - 1) < 0)
        return errno == ENOENT || fail_errno(packer->err, "cannot read the link %s", path);
    return put_header(packer, name, status, text, &size);
}

static bool pack(struct packer *packer, const char *path, const char *name, bool top);

static bool pack_folder(struct packer *packer, int fd, const char *path, const char *name,
                        const struct stat *status)
{
    autonames struct names entries = {0};
    uint64_t size = 0;
    if (!folder_list(fd, &entries, packer->err))
        return fail_wrap(packer->err, "%s", path);
    if (!put_header(packer, name, status, NULL, &size))
        return false;
    names_sort(&entries);
    for (size_t i = 0; i < entries.count; i++) {
        autofree char *inner_path = must_format("%s/%s", path, entries.name[i]);
        autofree char *inner_name = must_format("%s/%s", name, entries.name[i]);
        if (!text_starts(entries.name[i], DRAFT_PREFIX) &&
            !pack(packer, inner_path, inner_name, false))
            return false;
    }
    return true;
}

/* PATH_MAX bounds the depth. */
static bool pack(struct packer *packer, const char *path, const char *name, bool top)
{
    const struct tar_packing *packing = packer->packing;
    struct stat status;
    if (fstatat(AT_FDCWD, path, &status, top ? 0 : AT_SYMLINK_NOFOLLOW) < 0)
        return (errno == ENOENT && !top) || fail_errno(packer->err, "cannot read %s", path);
    if (S_ISLNK(status.st_mode))
        return pack_link(packer, path, name, &status);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        if (packing->omitted)
            packing->omitted(packing->context, path);
        return true;
    }
    autoclose int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | (top ? 0 : O_NOFOLLOW));
    if (fd < 0 || fstat(fd, &status) < 0)
        return (errno == ENOENT && !top) || fail_errno(packer->err, "cannot read %s", path);
    return (S_ISDIR(status.st_mode) ? pack_folder : pack_file)(packer, fd, path, name, &status);
}

bool tar_pack(const struct tar_packing *packing, struct error *err)
{
    autofree uint8_t *block = must_alloc(BLOCK_SIZE);
    struct packer packer = {packing, archive_write_new(), archive_entry_linkresolver_new(), block,
                            err};
    struct archive *archive = packer.archive;
    /* GNU's format keeps names as bytes, where pax would want to know their character set. */
    if (!archive || !packer.hard_links || archive_write_set_format_gnutar(archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(archive, BLOCK_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, &packer, NULL, write_block, NULL) != ARCHIVE_OK)
        abort();
    archive_entry_linkresolver_set_strategy(packer.hard_links, archive_format(archive));
    bool packed =
        pack(&packer, packing->path, packing->name, true) &&
        (archive_write_close(archive) == ARCHIVE_OK || archive_failed(&packer, packing->path));
    packer.failed = true;
    archive_write_free(archive);
    archive_entry_linkresolver_free(packer.hard_links);
    return packed;
}
