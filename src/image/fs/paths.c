#include "image/fs/paths.h"

#include "base/text.h"

enum {
    IMPLIED_FOLDER_MODE = S_IFDIR | 0755,
    BLAMED_PATH_SIZE = 200,
};

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct slice path_folder(const char *path)
{
    return (struct slice){(const uint8_t *)path, (size_t)(path_name(path) - path)};
}

bool path_blame(const char *path, struct error *err)
{
    char shown[BLAMED_PATH_SIZE];
    text_printable(shown, sizeof(shown), path, strlen(path));
    return fail_wrap(err, "%s%s", path[0] ? shown : "/", strlen(path) < sizeof(shown) ? "" : "...");
}

struct walk {
    struct inode *root, *at;
    struct tree *growing;                     /* or NULL, if nothing is to be made */
    struct slice pending[PATH_MAX_LINKS + 1]; /* what is left of the path, and of each link */
    size_t depth, links;
};

static struct slice take_name(struct slice *path)
{
    const uint8_t *slash = memchr(path->data, '/', path->size);
    struct slice name = {path->data, slash ? (size_t)(slash - path->data) : path->size};
    size_t taken = name.size + (slash != NULL);
    *path = (struct slice){path->data + taken, path->size - taken};
    return name;
}

static bool enter_new_folder(struct walk *walk, const char *name, struct error *err)
{
    struct inode *parent = walk->at;
    walk->at = inode_new(walk->growing, (struct attributes){.mode = IMPLIED_FOLDER_MODE}, err);
    return walk->at && tree_count_entry(walk->growing, err) &&
           folder_put(walk->growing, parent, name, walk->at, err);
}

static bool step(struct walk *walk, const char *name, struct error *err)
{
    if (!name[0] || text_equal(name, "."))
        return true;
    if (text_equal(name, "..")) {
        walk->at = walk->at->folder.parent;
        return true;
    }
    const struct dentry *dentry = folder_find(walk->at, name);
    if (!walk->growing && (!dentry || dentry->is_outgoing))
        return false;
    if (!dentry)
        return enter_new_folder(walk, name, err);
    if (!inode_is(dentry->inode, S_IFLNK)) {
        walk->at = dentry->inode;
        return true;
    }
    if (++walk->links > PATH_MAX_LINKS)
        return fail(err, ERR_INVALID, "its path leads through more than %d links", PATH_MAX_LINKS);
    if (dentry->inode->target[0] == '/')
        walk->at = walk->root;
    walk->pending[walk->depth++] = text_slice(dentry->inode->target);
    return true;
}

static bool is_at_folder(const struct walk *walk, struct error *err)
{
    return inode_is(walk->at, S_IFDIR) ||
           fail(err, ERR_INVALID, "its path leads through something that is not a folder");
}

/* `err` is always set only if the walk is growing the tree. */
static bool walk_along(struct walk *walk, struct slice path, struct error *err)
{
    walk->pending[walk->depth++] = path;
    for (size_t steps = 0; walk->depth;) {
        if (!walk->pending[walk->depth - 1].size) {
            walk->depth--;
            continue;
        }
        struct slice taken = take_name(&walk->pending[walk->depth - 1]);
        if (++steps > PATH_MAX_STEPS)
            return fail(err, ERR_LIMIT, "its path leads through more than %d names",
                        PATH_MAX_STEPS);
        if (taken.size > NAME_MAX)
            return fail(err, ERR_LIMIT, "a name is longer than %d bytes", NAME_MAX);
        char name[NAME_MAX + 1];
        memcpy(name, taken.data, taken.size);
        name[taken.size] = 0;
        if (!is_at_folder(walk, err) || !step(walk, name, err))
            return false;
    }
    return true;
}

struct inode *path_find(const struct tree *tree, struct inode *from, struct slice path)
{
    struct walk walk = {tree->root, from};
    struct error ignored;
    return walk_along(&walk, path, &ignored) ? walk.at : NULL;
}

struct dentry *path_find_dentry(const struct tree *tree, const char *path)
{
    const struct inode *folder = path_find(tree, tree->root, path_folder(path));
    return folder && inode_is(folder, S_IFDIR) ? folder_find(folder, path_name(path)) : NULL;
}

struct inode *path_make_folder(struct tree *tree, struct slice path, struct error *err)
{
    struct walk walk = {tree->root, tree->root, tree};
    return walk_along(&walk, path, err) && is_at_folder(&walk, err) ? walk.at : NULL;
}
