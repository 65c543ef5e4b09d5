/* Reads a layer's tar into changes, and its files' contents into the spool. */
#include "base/archives.h"
#include "base/tar.h"
#include "base/text.h"
#include "image/fs/changes.h"
#include "image/fs/paths.h"
#include "image/fs/plain.h"
#include "image/fs/spool.h"

#include <locale.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

enum {
    TAR_BLOCK_SIZE = 512,
    DEVICE_MAX_MAJOR = (1 << 12) - 1,
    DEVICE_MAX_MINOR = (1 << 20) - 1,
    NANOSECONDS = 1000 * 1000 * 1000,
};

struct layer {
    struct tree *tree;
    struct plain *plain;
    struct archive *archive;
    EVP_MD_CTX *hash;
    struct spooler spooler;
    struct changes changes;
    struct error *err;
    bool read_failed; /* and `err` says why */
    uint64_t size;    /* of the tar so far */
    bool in_header;
    uint64_t header_start;
    bool was_padded;
};

static bool read_piece(struct layer *layer, struct slice *out)
{
    struct tree *tree = layer->tree;
    if (layer->in_header && layer->size - layer->header_start > TAR_HEADER_MAX_SIZE)
        return fail(layer->err, ERR_LIMIT, "a header in the layer is larger than %d bytes",
                    TAR_HEADER_MAX_SIZE);
    if (!plain_read(layer->plain, out, layer->err))
        return false;
    layer->size += out->size;
    tree->tar_size += out->size;
    if (tree->tar_size > tree->limits.size)
        return tree_fail_size(tree->limits.size, layer->err);
    if (!EVP_DigestUpdate(layer->hash, out->data, out->size))
        abort();
    return true;
}

static la_ssize_t read_block(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    static const uint8_t padding[TAR_BLOCK_SIZE];
    struct layer *layer = context;
    struct slice piece = {0};
    layer->read_failed = layer->read_failed || !read_piece(layer, &piece);
    /* `umoci insert` stops at the last byte of the last file, and container engines accept that. */
    if (!piece.size && !layer->in_header && !layer->was_padded) {
        piece = (struct slice){padding, -layer->size % TAR_BLOCK_SIZE};
        layer->was_padded = true;
    }
    *data = piece.data;
    return layer->read_failed ? -1 : (la_ssize_t)piece.size;
}

static bool malformed(const struct layer *layer)
{
    return !layer->read_failed && fail(layer->err, ERR_INVALID, "cannot read the layer's tar: %s",
                                       reason_of(layer->archive, "it is damaged or truncated"));
}

/* With `file` NULL, they are passed over. */
static bool read_contents(struct layer *layer, struct inode *file)
{
    for (uint64_t end = 0;;) {
        const void *data = NULL;
        size_t size = 0;
        la_int64_t offset = 0;
        int status = archive_read_data_block(layer->archive, &data, &size, &offset);
        if (status == ARCHIVE_EOF)
            return !file || spooler_end_file(&layer->spooler, file, layer->err);
        if (status != ARCHIVE_OK)
            return malformed(layer);
        if (layer->was_padded)
            return fail(layer->err, ERR_INVALID, "the layer's tar is truncated");
        if (!file)
            continue;
        if ((uint64_t)offset < end || (uint64_t)offset > file->file.size ||
            size > file->file.size - (uint64_t)offset)
            return fail(layer->err, ERR_INVALID, "the map of this sparse file is damaged");
        if (!spooler_add(&layer->spooler, (uint64_t)offset, (struct slice){data, size}, layer->err))
            return false;
        end = (uint64_t)offset + size;
    }
}

static bool read_attributes(struct layer *layer, struct archive_entry *entry,
                            struct attributes *out)
{
    uint64_t uid = (uint64_t)archive_entry_uid(entry);
    uint64_t gid = (uint64_t)archive_entry_gid(entry);
    if (uid >= UINT32_MAX || gid >= UINT32_MAX)
        return fail(layer->err, ERR_INVALID, "its owner or group is above %u", UINT32_MAX - 1);
    *out = (struct attributes){
        archive_entry_filetype(entry) | (archive_entry_perm(entry) & ALLPERMS),
        (uint32_t)uid,
        (uint32_t)gid,
        {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry) % NANOSECONDS},
    };
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
        if (!xattr_add(layer->tree, out, name, (struct slice){value, size}, layer->err))
            return false;
    return true;
}

static bool fill_inode(struct layer *layer, struct archive_entry *entry, struct inode *inode)
{
    const char *target = NULL;
    switch (archive_entry_filetype(entry)) {
    case AE_IFREG:
        inode->file.size = (uint64_t)archive_entry_size(entry);
        return tree_count_contents(layer->tree, inode->file.size, layer->err);
    case AE_IFLNK:
        target = archive_entry_symlink(entry);
        return inode_set_target(layer->tree, inode, text_slice(target ? target : ""), layer->err);
    case AE_IFCHR:
    case AE_IFBLK:
        if (archive_entry_rdevmajor(entry) > DEVICE_MAX_MAJOR ||
            archive_entry_rdevminor(entry) > DEVICE_MAX_MINOR)
            return fail(layer->err, ERR_INVALID, "Linux has no device of this number");
        inode->device.major = (uint32_t)archive_entry_rdevmajor(entry);
        inode->device.minor = (uint32_t)archive_entry_rdevminor(entry);
        return true;
    case AE_IFDIR:
    case AE_IFIFO:
        return true;
    default:
        return fail(layer->err, ERR_INVALID, "it is of an unknown type");
    }
}

static bool read_entry(struct layer *layer, struct archive_entry *entry, const char *name)
{
    struct error *err = layer->err;
    char path[PATH_MAX];
    if (!path_clean(name, path, err))
        return false;
    if (path_is_marker(path))
        return read_contents(layer, NULL) && changes_add(&layer->changes, path, NULL, NULL, err);
    if (archive_entry_hardlink(entry)) {
        char linked_path[PATH_MAX];
        return path_clean(archive_entry_hardlink(entry), linked_path, err) &&
               read_contents(layer, NULL) &&
               changes_add(&layer->changes, path, NULL, linked_path, err);
    }
    struct attributes attributes;
    if (!read_attributes(layer, entry, &attributes))
        return false;
    struct inode *inode = inode_new(layer->tree, attributes, err);
    return inode && fill_inode(layer, entry, inode) &&
           read_contents(layer, inode_is(inode, S_IFREG) ? inode : NULL) &&
           changes_add(&layer->changes, path, inode, NULL, err);
}

static int read_header(struct layer *layer, struct archive_entry **out)
{
    layer->header_start = layer->size;
    layer->in_header = true;
    int status = archive_read_next_header(layer->archive, out);
    layer->in_header = false;
    /* It warns so of a name that the C locale cannot show, and then gives its bytes. */
    return status == ARCHIVE_WARN && archive_errno(layer->archive) == EILSEQ ? ARCHIVE_OK : status;
}

static bool read_entries(struct layer *layer)
{
    layer->in_header = true;
    if (archive_read_open(layer->archive, layer, NULL, read_block, NULL) != ARCHIVE_OK)
        return !layer->read_failed &&
               fail(layer->err, ERR_INVALID, "the layer is not a tar, plain or with gzip or zstd");
    struct archive_entry *entry = NULL;
    int status = 0;
    while ((status = read_header(layer, &entry)) == ARCHIVE_OK) {
        const char *name = archive_entry_pathname(entry);
        if (!tree_count_entry(layer->tree, layer->err))
            return false;
        if (!read_entry(layer, entry, name ? name : ""))
            return path_blame(name ? name : "", layer->err);
    }
    if (status != ARCHIVE_EOF || layer->read_failed)
        return malformed(layer);
    /* The digest covers what follows the last entry too. */
    for (struct slice rest = {0}; read_piece(layer, &rest);)
        if (!rest.size)
            return spooler_flush(&layer->spooler, layer->err);
    return false;
}

/* In a UTF-8 locale, libarchive would compose the accents in names. */
static bool read_in_c_locale(struct layer *layer)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    if (!c_locale)
        abort();
    locale_t usual = uselocale(c_locale);
    bool was_read = read_entries(layer);
    uselocale(usual);
    freelocale(c_locale);
    return was_read;
}

static void layer_free(struct layer *layer)
{
    archive_read_free(layer->archive);
    EVP_MD_CTX_free(layer->hash);
    plain_close(&layer->plain);
    spooler_free(&layer->spooler);
    changes_free(&layer->changes);
}

bool tree_add_layer(struct tree *tree, struct extent from, char diff_id[DIGEST_SIZE],
                    struct error *err)
{
    __attribute__((cleanup(layer_free))) struct layer layer = {
        .tree = tree,
        .plain = plain_open(from, &tree->pace, err),
        .archive = archive_read_new(),
        .hash = EVP_MD_CTX_new(),
        .spooler = {tree},
        .changes = {tree},
        .err = err,
    };
    if (!layer.archive || archive_read_support_format_tar(layer.archive) != ARCHIVE_OK ||
        archive_read_support_format_empty(layer.archive) != ARCHIVE_OK || !layer.hash ||
        !EVP_DigestInit_ex(layer.hash, EVP_sha256(), NULL))
        abort();
    if (!layer.plain || !read_in_c_locale(&layer) || !changes_apply(&layer.changes, err))
        return false;
    uint8_t hash[SHA256_DIGEST_LENGTH];
    if (!EVP_DigestFinal_ex(layer.hash, hash, NULL))
        abort();
    text_hex(diff_id, hash, sizeof(hash));
    return true;
}
