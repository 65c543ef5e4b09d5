/* What COPY --from takes of a tree, as a tar. */
#include "base/archives.h"
#include "base/text.h"
#include "image/fs/paths.h"

#include <fnmatch.h>
#include <inttypes.h>

enum {
    PIECE_SIZE = 256 * KIB,
    /* A file is marked as sparse if that is worth it, and its map will not be too large to read. */
    SPARSE_MIN_HOLES_SIZE = MIB,
    SPARSE_MAX_RUNS = 100 * 1000,
    /* For the paths that hard links refer to. */
    FIRST_PATHS_MAX_MEMORY = 256 * MIB,
};

/* The root has no name of its own. */
#define ROOT_NAME "root"

struct first_path {
    uint64_t match;
    char text[];
};

struct level {
    struct dentry *dentries;
    uint32_t count, next;
    size_t path_size;
};

struct selector {
    const struct tree *tree;
    struct pace pace;
    int fd;
    struct archive *archive;
    uint8_t *piece;
    uint64_t size, matches, entries, names_tried;
    struct first_path **first_paths; /* by serial */
    size_t first_paths_memory;
    struct level levels[TREE_MAX_DEPTH + 1];
    size_t depth;
    struct buf path;
    bool failed; /* in a callback, and `err` says why */
    struct error *err;
};

static bool too_much(const struct selector *selector)
{
    return fail(selector->err, ERR_LIMIT,
                "the sources cover more than the limit of %" PRIu64 " entries",
                selector->tree->limits.entries);
}

static la_ssize_t write_block(struct archive *archive, void *context, const void *data, size_t size)
{
    (void)archive;
    struct selector *selector = context;
    uint64_t max_size = selector->tree->limits.size;
    selector->failed =
        selector->failed ||
        !(size <= max_size - selector->size || tree_fail_size(max_size, selector->err)) ||
        !file_write_at(selector->fd, data, size, (off_t)selector->size, selector->err);
    selector->size += size;
    return selector->failed ? -1 : (la_ssize_t)size;
}

static bool archive_failed(const struct selector *selector)
{
    return !selector->failed && fail(selector->err, ERR_INVALID, "cannot archive it: %s",
                                     reason_of(selector->archive, "unknown error"));
}

/* Up to `end` in the file: from `run`, or with NULL a hole. */
static bool put_span(struct selector *selector, const struct inode *file, const struct run *run,
                     uint64_t *at, uint64_t end)
{
    if (!run)
        memset(selector->piece, 0, MIN_OF(end - *at, PIECE_SIZE));
    for (size_t size = 0; *at < end; *at += size) {
        size = MIN_OF(end - *at, PIECE_SIZE);
        if (run && !file_read_at(file->file.source, selector->piece, size,
                                 (off_t)((run->source_block - run->first) * FS_BLOCK_SIZE + *at),
                                 selector->err))
            return false;
        if (archive_write_data(selector->archive, selector->piece, size) < 0)
            return archive_failed(selector);
        if (!pace_advance(&selector->pace, size, selector->err))
            return false;
    }
    return true;
}

static uint64_t start_of(const struct run *run)
{
    return (uint64_t)run->first * FS_BLOCK_SIZE;
}

static uint64_t end_of(const struct run *run, const struct inode *file)
{
    return MIN_OF(start_of(run) + (uint64_t)run->count * FS_BLOCK_SIZE, file->file.size);
}

static bool put_contents(struct selector *selector, const struct inode *file)
{
    uint64_t at = 0;
    for (uint32_t i = 0; i < file->file.run_count; i++) {
        const struct run *run = &file->file.runs[i];
        if (!put_span(selector, file, NULL, &at, start_of(run)) ||
            !put_span(selector, file, run, &at, end_of(run, file)))
            return false;
    }
    return put_span(selector, file, NULL, &at, file->file.size);
}

static void describe_contents(struct archive_entry *entry, const struct inode *file)
{
    const struct run *runs = file->file.runs;
    uint64_t holes = file->file.size;
    archive_entry_set_size(entry, (la_int64_t)file->file.size);
    for (uint32_t i = 0; i < file->file.run_count; i++)
        holes -= end_of(&runs[i], file) - start_of(&runs[i]);
    if (holes < SPARSE_MIN_HOLES_SIZE || file->file.run_count > SPARSE_MAX_RUNS)
        return;
    /* Without any part, it would not count as sparse. */
    if (!file->file.run_count)
        archive_entry_sparse_add_entry(entry, 0, FS_BLOCK_SIZE);
    for (uint32_t i = 0; i < file->file.run_count; i++)
        archive_entry_sparse_add_entry(entry, (la_int64_t)start_of(&runs[i]),
                                       (la_int64_t)(end_of(&runs[i], file) - start_of(&runs[i])));
}

static void describe(struct archive_entry *entry, const struct inode *inode)
{
    const struct attributes *attributes = &inode->attributes;
    archive_entry_set_mode(entry, attributes->mode);
    archive_entry_set_uid(entry, attributes->uid);
    archive_entry_set_gid(entry, attributes->gid);
    archive_entry_set_mtime(entry, attributes->modified.tv_sec, attributes->modified.tv_nsec);
    if (archive_entry_hardlink(entry))
        return;
    for (const struct xattr *xattr = attributes->xattrs; xattr; xattr = xattr->next)
        archive_entry_xattr_add_entry(entry, xattr->name, xattr->value.data, xattr->value.size);
    if (inode_is(inode, S_IFREG)) {
        describe_contents(entry, inode);
    } else if (inode_is(inode, S_IFLNK)) {
        archive_entry_copy_symlink(entry, inode->target);
    } else if (inode_is(inode, S_IFCHR) || inode_is(inode, S_IFBLK)) {
        archive_entry_set_rdevmajor(entry, inode->device.major);
        archive_entry_set_rdevminor(entry, inode->device.minor);
    }
}

/* Hard links stay within one match, so that each can be unpacked by itself. */
static bool link_to_first(struct selector *selector, const struct inode *inode,
                          struct archive_entry *entry)
{
    struct first_path **first = &selector->first_paths[inode->serial];
    if (*first && (*first)->match == selector->matches) {
        archive_entry_copy_hardlink(entry, (*first)->text);
        return true;
    }
    size_t size = sizeof(**first) + selector->path.size + 1;
    selector->first_paths_memory += size;
    if (selector->first_paths_memory > FIRST_PATHS_MAX_MEMORY)
        return fail(selector->err, ERR_LIMIT, "the paths of hard links take more than %zu MiB",
                    FIRST_PATHS_MAX_MEMORY / MIB);
    *first = must_realloc(*first, size);
    (*first)->match = selector->matches;
    memcpy((*first)->text, buf_text(&selector->path), selector->path.size + 1);
    return true;
}

/* Under the current path. A folder's contents are left as a new level. */
static bool put_inode(struct selector *selector, const struct inode *inode)
{
    if (inode_is(inode, S_IFSOCK))
        return true;
    if (++selector->entries > selector->tree->limits.entries)
        return too_much(selector);
    if (selector->path.size >= PATH_MAX)
        return fail(selector->err, ERR_LIMIT, "the path is longer than %d bytes", PATH_MAX - 1);
    autoentry struct archive_entry *entry = entry_new();
    archive_entry_copy_pathname(entry, buf_text(&selector->path));
    if (inode->has_hard_links && !link_to_first(selector, inode, entry))
        return false;
    describe(entry, inode);
    if (archive_write_header(selector->archive, entry) < ARCHIVE_WARN)
        return archive_failed(selector);
    if (inode_is(inode, S_IFDIR))
        selector->levels[selector->depth++] = (struct level){
            folder_dentries(inode), inode->folder.count, .path_size = selector->path.size};
    return pace_advance(&selector->pace, PACE_ENTRY_SIZE, selector->err) &&
           (!inode_is(inode, S_IFREG) || archive_entry_hardlink(entry) ||
            put_contents(selector, inode));
}

static bool put_match(struct selector *selector, const struct dentry *match)
{
    struct buf *path = &selector->path;
    buf_clear(path);
    buf_printf(path, "%" PRIu64 "/%s", selector->matches, match->name);
    bool put = put_inode(selector, match->inode);
    while (put && selector->depth) {
        struct level *level = &selector->levels[selector->depth - 1];
        if (level->next == level->count) {
            free(selector->levels[--selector->depth].dentries);
            continue;
        }
        const struct dentry *dentry = &level->dentries[level->next++];
        path->size = level->path_size;
        buf_printf(path, "/%s", dentry->name);
        put = put_inode(selector, dentry->inode);
    }
    selector->matches++;
    return put || path_blame(strchr(buf_text(path), '/') + 1, selector->err);
}

/* A link that leads nowhere is no match. */
static void add_found(const struct selector *selector, struct inode *folder, const char *name,
                      struct buf *found)
{
    struct dentry match = {name, path_find(selector->tree, folder, text_slice(name))};
    if (match.inode)
        buf_append(found, &match, sizeof(match));
}

static bool search_folder(struct selector *selector, struct inode *folder, const char *part,
                          struct buf *found)
{
    bool is_literal = !strpbrk(part, "*?[\\");
    uint32_t count = is_literal ? 1 : folder->folder.count;
    autofree struct dentry *dentries = is_literal ? NULL : folder_dentries(folder);
    for (uint32_t i = 0; i < count; i++) {
        /* Links can lead a pattern to one folder any number of times. */
        if (++selector->names_tried > selector->tree->limits.entries)
            return too_much(selector);
        if (is_literal || fnmatch(part, dentries[i].name, 0) == 0)
            add_found(selector, folder, is_literal ? part : dentries[i].name, found);
        if (!pace_advance(&selector->pace, PACE_ENTRY_SIZE, selector->err))
            return false;
    }
    return true;
}

static bool put_pattern(struct selector *selector, const char *pattern)
{
    char parts[PATH_MAX];
    if (!path_clean(pattern, parts, selector->err))
        return path_blame(pattern, selector->err);
    autobuf struct buf found = {0};
    buf_append(&found, &(struct dentry){ROOT_NAME, selector->tree->root}, sizeof(struct dentry));
    selector->names_tried = 0;
    for (char *rest = parts[0] ? parts : NULL, *part = NULL; (part = strsep(&rest, "/"));) {
        autobuf struct buf outer = found;
        found = (struct buf){0};
        for (size_t at = 0; at < outer.size; at += sizeof(struct dentry)) {
            struct inode *inode = ((const struct dentry *)(outer.data + at))->inode;
            if (inode_is(inode, S_IFDIR) && !search_folder(selector, inode, part, &found))
                return path_blame(pattern, selector->err);
        }
    }
    if (!found.size && !strpbrk(pattern, "*?[")) {
        error_set(selector->err, ERR_NOT_FOUND, "no such file or folder");
        return path_blame(pattern, selector->err);
    }
    for (size_t at = 0; at < found.size; at += sizeof(struct dentry))
        if (!put_match(selector, (const struct dentry *)(found.data + at)))
            return false;
    return true;
}

static void selector_free(struct selector *selector)
{
    /* Or libarchive would fill up the entry that it was writing. */
    selector->failed = true;
    archive_write_free(selector->archive);
    while (selector->depth)
        free(selector->levels[--selector->depth].dentries);
    for (uint32_t i = 0; i < selector->tree->inode_count; i++)
        free(selector->first_paths[i]);
    free(selector->first_paths);
    free(selector->piece);
    buf_free(&selector->path);
}

bool tree_write_selection(const struct tree *tree, const struct names *patterns, int fd,
                          struct error *err)
{
    __attribute__((cleanup(selector_free))) struct selector selector = {
        .tree = tree,
        .pace = {tree->pace.pulse},
        .fd = fd,
        .archive = archive_write_new(),
        .piece = must_alloc(PIECE_SIZE),
        .first_paths = must_alloc(tree->inode_count * sizeof(struct first_path *)),
        .err = err,
    };
    struct archive *archive = selector.archive;
    if (!archive || archive_write_set_format_pax(archive) != ARCHIVE_OK ||
        archive_write_set_options(archive, "hdrcharset=BINARY,xattrheader=SCHILY") != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(archive, PIECE_SIZE) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
        archive_write_open(archive, &selector, NULL, write_block, NULL) != ARCHIVE_OK)
        abort();
    for (size_t i = 0; i < patterns->count; i++)
        if (!put_pattern(&selector, patterns->name[i]))
            return false;
    return (archive_write_close(archive) == ARCHIVE_OK && !selector.failed) ||
           archive_failed(&selector);
}
