/* The tree from the inside. What loses its name stays allocated until the tree is freed. */
#pragma once

#include "image/fs/pace.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    FS_BLOCK_SIZE = 4096,
    TREE_MAX_DEPTH = 1024,
    /* For names, attributes and maps of contents. A usual entry takes about 400 bytes. */
    TREE_MAX_MEMORY = 1536 * MIB,
};

/* e2fsck insists on this folder in the root, so each image is given one. */
#define LOST_AND_FOUND "lost+found"
#define LOST_AND_FOUND_MODE (S_IFDIR | S_IRWXU)

/* Blocks of a file that lie together in its source. The gaps between runs are holes. */
struct run {
    uint32_t first, count;
    uint64_t source_block;
};

struct xattr {
    const char *name;
    struct slice value; /* as getxattr gives it */
    struct xattr *next; /* by name */
};

struct attributes {
    uint32_t mode, uid, gid;
    struct timespec modified;
    struct xattr *xattrs;
};

struct inode {
    struct attributes attributes;
    uint32_t serial; /* below the tree's inode_count */
    bool has_hard_links;
    union {
        struct {
            void *dentries;       /* for tsearch, which no choice of names can slow down */
            struct inode *parent; /* the root's is the root */
            struct inode *made_before;
            uint32_t depth, count;
        } folder;
        struct {
            uint64_t size;
            const struct run *runs;
            uint32_t run_count;
            int source;
        } file;
        const char *target;
        struct {
            uint32_t major, minor;
        } device;
    };
};

struct dentry {
    const char *name;
    struct inode *inode;
    bool is_outgoing; /* a link that the layer at hand replaces or removes */
};

struct tree {
    struct tree_limits limits;
    struct pace pace;
    int spool;
    uint64_t spool_blocks;
    struct inode *root, *newest_folder;
    uint32_t inode_count;
    uint64_t entries, content_size, tar_size, memory; /* so far */
    struct allocation *allocations;
};

static inline uint64_t blocks_for(uint64_t size)
{
    return size / FS_BLOCK_SIZE + (size % FS_BLOCK_SIZE != 0);
}

static inline bool inode_is(const struct inode *inode, uint32_t type)
{
    return (inode->attributes.mode & S_IFMT) == type;
}

/* overlayfs takes such a device for the mark of a deleted file. */
static inline bool inode_is_overlay_whiteout(const struct inode *inode)
{
    return inode_is(inode, S_IFCHR) && !inode->device.major && !inode->device.minor;
}

MUST_USE bool tree_fail_size(uint64_t max_size, struct error *err);
/* Each of these is ERR_LIMIT once there has been too much. */
MUST_USE bool tree_count_entry(struct tree *tree, struct error *err);
MUST_USE bool tree_count_contents(struct tree *tree, uint64_t size, struct error *err);
MUST_USE bool tree_count_memory(struct tree *tree, size_t size, struct error *err);
/* Zeroed, and the tree's to free. These three give NULL on failure. */
void *tree_alloc(struct tree *tree, size_t size, struct error *err);
/* With a NUL at its end. */
void *tree_copy(struct tree *tree, struct slice bytes, struct error *err);
struct inode *inode_new(struct tree *tree, struct attributes attributes, struct error *err);

MUST_USE bool inode_set_target(struct tree *tree, struct inode *link, struct slice target,
                               struct error *err);
/* Copies an array of struct run. */
MUST_USE bool inode_set_runs(struct tree *tree, struct inode *file, int source, struct slice runs,
                             struct error *err);
/* Leaves out what the guest would refuse, or its overlay would obey. A second value is ignored. */
MUST_USE bool xattr_add(struct tree *tree, struct attributes *attributes, const char *name,
                        struct slice value, struct error *err);
bool xattr_is_acl(const char *name);
/* From the form on disk. libext2fs 1.47.0 has this too, but overruns its buffers on a damaged one.
 */
MUST_USE bool acl_from_ext4(struct slice stored, struct buf *out);

struct dentry *folder_find(const struct inode *folder, const char *name);
/* Replaces whatever has the name. A folder may be put only once. */
MUST_USE bool folder_put(struct tree *tree, struct inode *folder, const char *name,
                         struct inode *inode, struct error *err);
void folder_remove(struct inode *folder, const char *name);
void folder_clear(struct inode *folder);
/* Copies of all its dentries, by name. The caller frees the array. */
struct dentry *folder_dentries(const struct inode *folder);
