#include "image/fs/changes.h"

#include "base/text.h"
#include "image/fs/paths.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
/* AUFS kept files with several names here, and old layers have hard links to them. */
#define AUFS_LINKS ".wh..wh.plnk"

struct change {
    struct change *next;
    struct inode *inode;  /* a hard link's is at first what the lower layers have there, if any */
    struct inode *folder; /* where it was put */
    const char *linked_path;
    bool is_marker;
    char path[];
};

bool path_is_marker(const char *path)
{
    if (text_starts(path, AUFS_LINKS "/"))
        path += strlen(AUFS_LINKS "/");
    return text_starts(path, WHITEOUT) || strstr(path, "/" WHITEOUT);
}

void changes_free(struct changes *changes)
{
    for (struct change *change = changes->first, *next = NULL; change; change = next) {
        next = change->next;
        free(change);
    }
    changes->tree->memory -= changes->memory;
}

bool changes_add(struct changes *changes, const char *path, struct inode *inode,
                 const char *linked_path, struct error *err)
{
    size_t path_size = strlen(path) + 1;
    size_t linked_size = linked_path ? strlen(linked_path) + 1 : 0;
    size_t size = sizeof(struct change) + path_size + linked_size;
    struct change *change = must_alloc(size);
    change->inode = inode;
    change->is_marker = path_is_marker(path);
    memcpy(change->path, path, path_size);
    if (linked_path)
        change->linked_path = memcpy(change->path + path_size, linked_path, linked_size);
    *(changes->last ? &changes->last->next : &changes->first) = change;
    changes->last = change;
    changes->memory += size;
    return tree_count_memory(changes->tree, size, err);
}

/* A link may name a file that the same layer deletes, which is how some tools record a rename. */
static bool find_lower_file(struct tree *tree, struct change *change, struct error *err)
{
    (void)err;
    const struct dentry *lower =
        change->linked_path ? path_find_dentry(tree, change->linked_path) : NULL;
    if (lower)
        change->inode = lower->inode;
    return true;
}

static struct inode *find_folder(const struct tree *tree, const struct change *change)
{
    struct inode *folder = path_find(tree, tree->root, path_folder(change->path));
    return folder && inode_is(folder, S_IFDIR) ? folder : NULL;
}

/* The name that the change takes from the lower layers, or NULL. */
static const char *hidden_name(const struct change *change)
{
    const char *name = path_name(change->path);
    if (!change->is_marker)
        return name;
    return text_starts(name, WHITEOUT) ? name + strlen(WHITEOUT) : NULL;
}

/* An opaque folder in the place of a link must not empty the folder that the link leads to. */
static bool mark_outgoing_link(struct tree *tree, struct change *change, struct error *err)
{
    (void)err;
    struct inode *folder = find_folder(tree, change);
    const char *name = hidden_name(change);
    struct dentry *lower = folder && name ? folder_find(folder, name) : NULL;
    if (lower && inode_is(lower->inode, S_IFLNK)) {
        lower->is_outgoing = true;
        change->folder = folder;
    }
    return true;
}

static bool apply_marker(struct tree *tree, struct change *change, struct error *err)
{
    (void)err;
    if (!change->is_marker || !hidden_name(change))
        return true;
    struct inode *folder = change->folder ? change->folder : find_folder(tree, change);
    if (folder && text_equal(path_name(change->path), OPAQUE))
        folder_clear(folder);
    else if (folder)
        folder_remove(folder, hidden_name(change));
    return true;
}

static bool unmark_link(struct tree *tree, struct change *change, struct error *err)
{
    (void)tree;
    (void)err;
    struct inode *folder = pointer_move(&change->folder);
    struct dentry *lower = folder ? folder_find(folder, hidden_name(change)) : NULL;
    if (lower)
        lower->is_outgoing = false;
    return true;
}

static bool resolve_hard_link(const struct tree *tree, struct change *change, struct error *err)
{
    const struct dentry *linked = path_find_dentry(tree, change->linked_path);
    if (linked)
        change->inode = linked->inode;
    if (!change->inode || inode_is(change->inode, S_IFDIR)) {
        error_set(err, ERR_INVALID, "the target of this hard link is %s",
                  change->inode ? "a folder" : "missing");
        return false;
    }
    change->inode->has_hard_links = true;
    return true;
}

static bool apply_entry(struct tree *tree, struct change *change, struct error *err)
{
    if (change->is_marker)
        return true;
    if (change->linked_path && !resolve_hard_link(tree, change, err))
        return false;
    struct inode *inode = change->inode;
    const char *name = path_name(change->path);
    if (!name[0]) {
        if (!inode_is(inode, S_IFDIR))
            return fail(err, ERR_INVALID, "the root must be a folder");
        tree->root->attributes = inode->attributes;
        return true;
    }
    change->folder = path_make_folder(tree, path_folder(change->path), err);
    if (!change->folder)
        return false;
    const struct dentry *present = folder_find(change->folder, name);
    if (!present || !inode_is(present->inode, S_IFDIR) || !inode_is(inode, S_IFDIR))
        return folder_put(tree, change->folder, name, inode, err);
    present->inode->attributes = inode->attributes;
    return true;
}

/* Only now, because such devices are often hard links to one another. */
static bool drop_overlay_whiteout(struct tree *tree, struct change *change, struct error *err)
{
    (void)tree;
    (void)err;
    const char *name = path_name(change->path);
    const struct dentry *put = change->folder ? folder_find(change->folder, name) : NULL;
    if (put && inode_is_overlay_whiteout(put->inode))
        folder_remove(change->folder, name);
    return true;
}

bool changes_apply(const struct changes *changes, struct error *err)
{
    static bool (*const passes[])(struct tree *, struct change *, struct error *) = {
        find_lower_file, mark_outgoing_link, apply_marker,
        unmark_link,     apply_entry,        drop_overlay_whiteout,
    };
    struct tree *tree = changes->tree;
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++)
        for (struct change *change = changes->first; change; change = change->next) {
            if (!pace_advance(&tree->pace, PACE_ENTRY_SIZE, err))
                return false;
            if (!passes[pass](tree, change, err))
                return path_blame(change->path, err);
        }
    folder_remove(tree->root, AUFS_LINKS);
    return true;
}
