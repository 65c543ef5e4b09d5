/* Reads the names and attributes of a template. Its files' contents stay where they are. */
#include "base/text.h"
#include "image/fs/ext4.h"

enum {
    KNOWN_FEATURES = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS |
                     EXT4_FEATURE_INCOMPAT_FLEX_BG | EXT4_FEATURE_INCOMPAT_64BIT |
                     EXT4_FEATURE_INCOMPAT_CSUM_SEED,
    GROUP_MIN_BLOCKS = 256,
};

struct unread_folder {
    ext2_ino_t number;
    struct inode *inode;
};

struct scan {
    struct tree *tree;
    int fd;
    ext2_filsys fs;
    struct inode **seen; /* by number */
    struct buf unread_folders, runs;
    /* No block belongs to two files, which bounds the work that a damaged image can cause. */
    uint64_t unclaimed_blocks;
    struct inode *folder; /* that is being listed */
    bool failed;          /* in a callback, and `err` says why */
    struct error *err;
};

static bool damaged(const struct scan *scan, const char *what)
{
    return fail(scan->err, ERR_INVALID, "%s is damaged", what);
}

static bool check(const struct scan *scan, errcode_t code)
{
    return !scan->failed && ext4_check(code, ERR_INVALID, scan->err);
}

/* libext2fs allocates by these numbers, so the file must bear them out first. */
static bool check_superblock(struct scan *scan)
{
    struct ext2_super_block super;
    struct stat status;
    if (fstat(scan->fd, &status) < 0)
        return fail_errno(scan->err, "measure it");
    if (!file_read_at(scan->fd, &super, sizeof(super), SUPERBLOCK_OFFSET, scan->err))
        return false;
    if (super.s_magic != EXT2_SUPER_MAGIC)
        return fail(scan->err, ERR_INVALID, "it is not ext4");
    if (super.s_log_block_size > 2 || EXT2_BLOCK_SIZE(&super) != FS_BLOCK_SIZE ||
        super.s_feature_incompat & ~(uint32_t)KNOWN_FEATURES || ext2fs_has_feature_bigalloc(&super))
        return fail(scan->err, ERR_UNSUPPORTED, "its block size or features are not a template's");
    uint64_t blocks = ext2fs_blocks_count(&super);
    if (blocks > (uint64_t)status.st_size / FS_BLOCK_SIZE)
        return fail(scan->err, ERR_INVALID, "it is truncated");
    if (super.s_blocks_per_group < GROUP_MIN_BLOCKS ||
        super.s_inodes_count > blocks * (FS_BLOCK_SIZE / EXT2_GOOD_OLD_INODE_SIZE) ||
        super.s_inodes_count < EXT2_ROOT_INO || super.s_desc_size > EXT2_MIN_DESC_SIZE_64BIT)
        return damaged(scan, "its superblock");
    scan->unclaimed_blocks = blocks;
    return true;
}

static bool add_extent(struct scan *scan, const struct ext2fs_extent *extent, uint64_t file_blocks,
                       uint64_t *end)
{
    bool is_leaf = extent->e_flags & EXT2_EXTENT_FLAGS_LEAF;
    if (extent->e_flags & EXT2_EXTENT_FLAGS_SECOND_VISIT && !is_leaf)
        return true;
    uint32_t claimed = is_leaf ? extent->e_len : 1;
    if (!claimed || claimed > scan->unclaimed_blocks ||
        extent->e_pblk + claimed > ext2fs_blocks_count(scan->fs->super) ||
        (is_leaf && extent->e_lblk < *end))
        return damaged(scan, "a file's map");
    scan->unclaimed_blocks -= claimed;
    if (!is_leaf)
        return true;
    *end = extent->e_lblk + extent->e_len;
    if (extent->e_flags & EXT2_EXTENT_FLAGS_UNINIT || extent->e_lblk >= file_blocks)
        return true;
    struct run run = {(uint32_t)extent->e_lblk,
                      (uint32_t)(MIN_OF(*end, file_blocks) - extent->e_lblk), extent->e_pblk};
    struct buf *runs = &scan->runs;
    struct run *last = runs->size ? (struct run *)(runs->data + runs->size) - 1 : NULL;
    if (last && last->first + last->count == run.first &&
        last->source_block + last->count == run.source_block)
        last->count += run.count;
    else
        buf_append(runs, &run, sizeof(run));
    return true;
}

static bool read_runs(struct scan *scan, ext2_ino_t number, struct ext2_inode *raw)
{
    buf_clear(&scan->runs);
    if (!(raw->i_flags & EXT4_EXTENTS_FL) || raw->i_flags & EXT4_INLINE_DATA_FL)
        return fail(scan->err, ERR_UNSUPPORTED, "a file has no extents");
    ext2_extent_handle_t handle = NULL;
    if (!check(scan, ext2fs_extent_open2(scan->fs, number, raw, &handle)))
        return false;
    struct ext2fs_extent extent;
    uint64_t end = 0;
    errcode_t code = ext2fs_extent_get(handle, EXT2_EXTENT_ROOT, &extent);
    while (!code && add_extent(scan, &extent, blocks_for(EXT2_I_SIZE(raw)), &end))
        code = ext2fs_extent_get(handle, EXT2_EXTENT_NEXT, &extent);
    ext2fs_extent_free(handle);
    return code && (code == EXT2_ET_EXTENT_NO_NEXT || check(scan, code));
}

static bool read_target(struct scan *scan, ext2_ino_t number, struct ext2_inode *raw,
                        struct inode *link)
{
    uint8_t block[FS_BLOCK_SIZE];
    struct slice target = {(const uint8_t *)raw->i_block, EXT2_I_SIZE(raw)};
    if (target.size >= sizeof(raw->i_block)) {
        if (!read_runs(scan, number, raw))
            return false;
        if (target.size > sizeof(block) || !scan->runs.size)
            return damaged(scan, "a link");
        uint64_t offset = ((const struct run *)scan->runs.data)->source_block * FS_BLOCK_SIZE;
        if (!file_read_at(scan->fd, block, target.size, (off_t)offset, scan->err))
            return false;
        target.data = block;
    }
    return inode_set_target(scan->tree, link, target, scan->err);
}

struct xattr_scan {
    struct scan *scan;
    struct attributes *attributes;
};

static int take_xattr(char *name, char *value, size_t size, void *context)
{
    const struct xattr_scan *xattrs = context;
    struct scan *scan = xattrs->scan;
    struct slice stored = {(const uint8_t *)value, size};
    autobuf struct buf acl = {0};
    if (xattr_is_acl(name) && !acl_from_ext4(stored, &acl))
        scan->failed = !damaged(scan, "an ACL");
    else
        scan->failed = !xattr_add(scan->tree, xattrs->attributes, name,
                                  acl.size ? buf_slice(&acl) : stored, scan->err);
    return scan->failed ? XATTR_ABORT : 0;
}

static bool read_attributes(struct scan *scan, ext2_ino_t number, struct ext2_inode_large *raw,
                            struct attributes *out)
{
    if (!check(scan,
               ext2fs_read_inode_full(scan->fs, number, (struct ext2_inode *)raw, sizeof(*raw))))
        return false;
    /* The library's macro for this has another name in each of Debian 12 and 13. */
    bool has_extra = EXT2_INODE_SIZE(scan->fs->super) > EXT2_GOOD_OLD_INODE_SIZE &&
                     EXT2_GOOD_OLD_INODE_SIZE + (size_t)raw->i_extra_isize >=
                         offsetof(struct ext2_inode_large, i_mtime_extra) + sizeof(uint32_t);
    uint32_t extra = has_extra ? raw->i_mtime_extra : 0;
    *out = (struct attributes){
        raw->i_mode,
        raw->i_uid | (uint32_t)raw->osd2.linux2.l_i_uid_high << 16,
        raw->i_gid | (uint32_t)raw->osd2.linux2.l_i_gid_high << 16,
        {(int32_t)raw->i_mtime + ((time_t)(extra & EXT4_EPOCH_MASK) << 32),
         extra >> EXT4_EPOCH_BITS},
    };
    if (!ext2fs_has_feature_xattr(scan->fs->super))
        return true;
    autoxattrs struct ext2_xattr_handle *handle = NULL;
    return check(scan, ext2fs_xattrs_open(scan->fs, number, &handle)) &&
           check(scan, ext2fs_xattrs_read(handle)) &&
           check(scan, ext2fs_xattrs_iterate(handle, take_xattr, &(struct xattr_scan){scan, out}));
}

static bool fill_inode(struct scan *scan, ext2_ino_t number, struct ext2_inode *raw,
                       struct inode *inode)
{
    scan->seen[number] = inode;
    /* The first word has the old, short form, whose bits lie where the new one has them. */
    uint32_t device = raw->i_block[0] ? raw->i_block[0] & UINT16_MAX : raw->i_block[1];
    switch (raw->i_mode & S_IFMT) {
    case S_IFDIR:
        buf_append(&scan->unread_folders, &(struct unread_folder){number, inode},
                   sizeof(struct unread_folder));
        /* Only to check the map, before the library follows it. */
        return read_runs(scan, number, raw);
    case S_IFREG:
        inode->file.size = EXT2_I_SIZE(raw);
        return tree_count_contents(scan->tree, inode->file.size, scan->err) &&
               (!inode->file.size ||
                (read_runs(scan, number, raw) &&
                 inode_set_runs(scan->tree, inode, scan->fd, buf_slice(&scan->runs), scan->err)));
    case S_IFLNK:
        return read_target(scan, number, raw, inode);
    case S_IFCHR:
    case S_IFBLK:
        inode->device.major = device >> 8 & 0xfff;
        inode->device.minor = (device & 0xff) | (device >> 12 & 0xfff00);
        return true;
    case S_IFIFO:
    case S_IFSOCK:
        return true;
    default:
        return damaged(scan, "an inode");
    }
}

static bool read_dentry(struct scan *scan, const char *name, ext2_ino_t number)
{
    if (number > scan->fs->super->s_inodes_count)
        return damaged(scan, "a folder");
    if (!tree_count_entry(scan->tree, scan->err))
        return false;
    struct inode *inode = scan->seen[number];
    if (inode && inode_is(inode, S_IFDIR))
        return fail(scan->err, ERR_INVALID, "a folder has two names");
    if (inode) {
        inode->has_hard_links = true;
    } else {
        struct ext2_inode_large raw = {0};
        struct attributes attributes;
        if (!read_attributes(scan, number, &raw, &attributes) ||
            !(inode = inode_new(scan->tree, attributes, scan->err)) ||
            !fill_inode(scan, number, (struct ext2_inode *)&raw, inode))
            return false;
    }
    return inode_is_overlay_whiteout(inode) ||
           folder_put(scan->tree, scan->folder, name, inode, scan->err);
}

static int take_dentry(struct ext2_dir_entry *raw, int offset, int block_size, char *block,
                       void *context)
{
    (void)offset;
    (void)block_size;
    (void)block;
    struct scan *scan = context;
    size_t length = (size_t)ext2fs_dirent_name_len(raw);
    char name[EXT2_NAME_LEN + 1];
    memcpy(name, raw->name, length);
    name[length] = 0;
    if (!length || strcspn(name, "/") != length)
        scan->failed = !damaged(scan, "a name");
    else if (!text_equal(name, ".") && !text_equal(name, ".."))
        scan->failed = !read_dentry(scan, name, raw->inode);
    return scan->failed ? DIRENT_ABORT : 0;
}

static bool read_folders(struct scan *scan)
{
    struct inode *root = scan->tree->root;
    struct ext2_inode_large raw = {0};
    struct attributes attributes;
    if (!read_attributes(scan, EXT2_ROOT_INO, &raw, &attributes))
        return false;
    if (!S_ISDIR(attributes.mode))
        return damaged(scan, "its root");
    root->attributes = attributes;
    if (!fill_inode(scan, EXT2_ROOT_INO, (struct ext2_inode *)&raw, root))
        return false;
    for (size_t at = 0; at < scan->unread_folders.size; at += sizeof(struct unread_folder)) {
        struct unread_folder next = *(struct unread_folder *)(scan->unread_folders.data + at);
        scan->folder = next.inode;
        if (!check(scan, ext2fs_dir_iterate(scan->fs, next.number, 0, NULL, take_dentry, scan)))
            return false;
    }
    /* It is the filesystem's, not the template's, and COPY --from should not find it. */
    const struct dentry *lost = folder_find(root, LOST_AND_FOUND);
    if (lost && lost->inode->attributes.mode == LOST_AND_FOUND_MODE && !lost->inode->folder.count)
        folder_remove(root, LOST_AND_FOUND);
    return true;
}

static bool read_image(struct scan *scan)
{
    autofree char *device = must_format("%d", scan->fd);
    autoext4 ext2_filsys fs = NULL;
    if (!check_superblock(scan) ||
        !check(scan, ext2fs_open2(device, NULL, EXT2_FLAG_64BITS, 0, 0, &ext4_descriptor_io, &fs)))
        return false;
    size_t seen_size = ((size_t)fs->super->s_inodes_count + 1) * sizeof(struct inode *);
    if (!tree_count_memory(scan->tree, seen_size, scan->err))
        return false;
    autofree struct inode **seen = must_alloc(seen_size);
    scan->fs = fs;
    scan->seen = seen;
    return read_folders(scan);
}

bool tree_add_ext4(struct tree *tree, int fd, struct error *err)
{
    if (tree->entries)
        return fail(err, ERR_CONFLICT, "a template can only be the first part of an image");
    struct scan scan = {tree, fd, .err = err};
    bool was_read = read_image(&scan);
    buf_free(&scan.unread_folders);
    buf_free(&scan.runs);
    return was_read || fail_wrap(err, "read the template's image");
}
