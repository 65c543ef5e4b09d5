#include "image/fs/inodes.h"

#include <inttypes.h>
#include <search.h>
#include <string.h>

enum {
    /* What malloc and tsearch take for themselves. */
    ALLOCATION_OVERHEAD = 16,
    SEARCH_NODE_SIZE = 32,
    ROOT_MODE = S_IFDIR | 0755,
};

struct allocation {
    struct allocation *next;
    uint64_t data[];
};

struct tree *tree_new(int spool, struct tree_limits limits, struct tree_pulse pulse)
{
    /* ext4 numbers blocks with 32 bits, and needs some for itself. */
    limits.size = MIN_OF(limits.size, (uint64_t)INT32_MAX * FS_BLOCK_SIZE);
    struct tree *tree = must_alloc(sizeof(*tree));
    *tree = (struct tree){.limits = limits, .pace = {pulse}, .spool = spool};
    struct error err;
    tree->root = inode_new(tree, (struct attributes){.mode = ROOT_MODE}, &err);
    if (!tree->root)
        abort();
    tree->root->folder.parent = tree->root;
    return tree;
}

void tree_free(struct tree **tree)
{
    if (!*tree)
        return;
    for (struct inode *at = (*tree)->newest_folder; at; at = at->folder.made_before)
        folder_clear(at);
    for (struct allocation *at = (*tree)->allocations, *next = NULL; at; at = next) {
        next = at->next;
        free(at);
    }
    free(pointer_move(tree));
}

bool tree_fail_size(uint64_t max_size, struct error *err)
{
    bool in_mib = max_size % MIB == 0;
    return fail(err, ERR_LIMIT, "the image unpacks to more than the limit of %" PRIu64 " %s",
                in_mib ? max_size / MIB : max_size, in_mib ? "MiB" : "bytes");
}

bool tree_count_entry(struct tree *tree, struct error *err)
{
    if (++tree->entries > tree->limits.entries)
        return fail(err, ERR_LIMIT, "the image has more than the limit of %" PRIu64 " entries",
                    tree->limits.entries);
    return pace_advance(&tree->pace, PACE_ENTRY_SIZE, err);
}

bool tree_count_contents(struct tree *tree, uint64_t size, struct error *err)
{
    if (blocks_for(size) > (tree->limits.size - tree->content_size) / FS_BLOCK_SIZE)
        return tree_fail_size(tree->limits.size, err);
    tree->content_size += blocks_for(size) * FS_BLOCK_SIZE;
    return true;
}

bool tree_count_memory(struct tree *tree, size_t size, struct error *err)
{
    tree->memory += size;
    return tree->memory <= TREE_MAX_MEMORY ||
           fail(err, ERR_LIMIT,
                "the image's names and attributes take more than the limit of %zu MiB",
                TREE_MAX_MEMORY / MIB);
}

void *tree_alloc(struct tree *tree, size_t size, struct error *err)
{
    size += sizeof(struct allocation);
    if (!tree_count_memory(tree, size + ALLOCATION_OVERHEAD, err))
        return NULL;
    struct allocation *allocation = must_alloc(size);
    allocation->next = tree->allocations;
    tree->allocations = allocation;
    return allocation->data;
}

void *tree_copy(struct tree *tree, struct slice bytes, struct error *err)
{
    void *copy = tree_alloc(tree, bytes.size + 1, err);
    return copy && bytes.size ? memcpy(copy, bytes.data, bytes.size) : copy;
}

struct inode *inode_new(struct tree *tree, struct attributes attributes, struct error *err)
{
    struct inode *inode = tree_alloc(tree, sizeof(*inode), err);
    if (!inode)
        return NULL;
    inode->attributes = attributes;
    inode->serial = tree->inode_count++;
    if (inode_is(inode, S_IFDIR)) {
        inode->folder.made_before = tree->newest_folder;
        tree->newest_folder = inode;
    }
    return inode;
}

bool inode_set_target(struct tree *tree, struct inode *link, struct slice target, struct error *err)
{
    if (!target.size || memchr(target.data, 0, target.size))
        return fail(err, ERR_INVALID, "the link has no target");
    if (target.size >= PATH_MAX)
        return fail(err, ERR_LIMIT, "the link's target is longer than %d bytes", PATH_MAX - 1);
    link->attributes.mode = S_IFLNK | ACCESSPERMS;
    link->target = tree_copy(tree, target, err);
    return link->target != NULL;
}

bool inode_set_runs(struct tree *tree, struct inode *file, int source, struct slice runs,
                    struct error *err)
{
    file->file.source = source;
    file->file.run_count = (uint32_t)(runs.size / sizeof(struct run));
    return !runs.size || (file->file.runs = tree_copy(tree, runs, err));
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct dentry *)a)->name, ((const struct dentry *)b)->name);
}

struct dentry *folder_find(const struct inode *folder, const char *name)
{
    struct dentry **found = tfind(&(struct dentry){name}, &folder->folder.dentries, by_name);
    return found ? *found : NULL;
}

bool folder_put(struct tree *tree, struct inode *folder, const char *name, struct inode *inode,
                struct error *err)
{
    size_t length = strlen(name);
    if (length > NAME_MAX)
        return fail(err, ERR_LIMIT, "a name is longer than %d bytes", NAME_MAX);
    if (inode_is(inode, S_IFDIR)) {
        if (folder->folder.depth == TREE_MAX_DEPTH)
            return fail(err, ERR_LIMIT, "folders are nested more than %d deep", TREE_MAX_DEPTH);
        inode->folder.parent = folder;
        inode->folder.depth = folder->folder.depth + 1;
    }
    struct dentry *dentry = folder_find(folder, name);
    if (dentry) {
        *dentry = (struct dentry){dentry->name, inode};
        return true;
    }
    dentry = tree_alloc(tree, sizeof(*dentry) + length + 1, err);
    if (!dentry || !tree_count_memory(tree, SEARCH_NODE_SIZE, err))
        return false;
    *dentry = (struct dentry){memcpy(dentry + 1, name, length + 1), inode};
    if (!tsearch(dentry, &folder->folder.dentries, by_name))
        abort();
    folder->folder.count++;
    return true;
}

void folder_remove(struct inode *folder, const char *name)
{
    if (tdelete(&(struct dentry){name}, &folder->folder.dentries, by_name))
        folder->folder.count--;
}

static void leave_to_tree(void *dentry)
{
    (void)dentry;
}

void folder_clear(struct inode *folder)
{
    tdestroy(pointer_move(&folder->folder.dentries), leave_to_tree);
    folder->folder.count = 0;
}

static void collect(const void *node, VISIT visit, void *context)
{
    struct dentry **next = context;
    if (visit == postorder || visit == leaf)
        *(*next)++ = **(struct dentry *const *)node;
}

struct dentry *folder_dentries(const struct inode *folder)
{
    struct dentry *all = must_alloc(folder->folder.count * sizeof(*all));
    struct dentry *next = all;
    twalk_r(folder->folder.dentries, collect, &next);
    return all;
}
