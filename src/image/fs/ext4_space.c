#include "image/fs/ext4_space.h"

enum {
    MIN_BLOCKS = 64,
    FLEX_GROUP_BITS = 4,
    /* Any will do, but libext2fs takes 0 as a wish for the present. */
    FIXED_TIME = 1,
    COPY_SIZE = 8 * MIB,
    HAND_COPY_SIZE = 256 * KIB,
    /* A node of a file's map is a header and entries, all of one size. */
    MAP_ENTRY_SIZE = sizeof(struct ext3_extent),
    MAP_ROOT_FANOUT = EXT2_N_BLOCKS * sizeof(uint32_t) / MAP_ENTRY_SIZE - 1,
    MAP_FANOUT = FS_BLOCK_SIZE / MAP_ENTRY_SIZE - 1,
};

/* Nothing finds a template by its UUID. */
static const uint8_t fixed_uuid[16] = {0x7d, 0x1c, 0x52, 0xe0, 0x93, 0x4b, 0x4f, 0x6a,
                                       0xb1, 0x08, 0x2e, 0xc5, 0x60, 0xd9, 0x37, 0xa4};

void space_free(struct space *space)
{
    ext4_drop(&space->fs);
    buf_free(&space->extents);
}

/* The features are those of make-root.sh. */
static errcode_t lay_out(struct space *space, uint32_t inodes, uint32_t blocks)
{
    struct ext2_super_block wanted = {
        .s_inodes_count = inodes,
        .s_blocks_count = blocks,
        .s_log_block_size = 2,
        .s_rev_level = EXT2_DYNAMIC_REV,
        .s_inode_size = SPACE_INODE_SIZE,
        .s_log_groups_per_flex = FLEX_GROUP_BITS,
        .s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX,
        .s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS |
                              EXT4_FEATURE_INCOMPAT_FLEX_BG,
        .s_feature_ro_compat =
            EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER | EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
            EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_GDT_CSUM |
            EXT4_FEATURE_RO_COMPAT_DIR_NLINK | EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE,
    };
    autofree char *device = must_format("%d", space->fd);
    ext4_drop(&space->fs);
    errcode_t code = ext2fs_initialize(device, EXT2_FLAG_RW | EXT2_FLAG_64BITS, &wanted,
                                       &ext4_descriptor_io, &space->fs);
    return code ? code : ext2fs_allocate_tables(space->fs);
}

/* Up to `wanted` blocks that lie together. */
static errcode_t find_free(struct space *space, uint32_t wanted, blk64_t *start, uint32_t *count)
{
    ext2_filsys fs = space->fs;
    blk64_t last = ext2fs_blocks_count(fs->super) - 1;
    if (space->next_block > last ||
        ext2fs_find_first_zero_block_bitmap2(fs->block_map, space->next_block, last, start))
        return EXT2_ET_BLOCK_ALLOC_FAIL;
    last = MIN_OF(last, *start + wanted - 1);
    if (ext2fs_find_first_set_block_bitmap2(fs->block_map, *start, last, &space->next_block))
        space->next_block = last + 1;
    *count = (uint32_t)(space->next_block - *start);
    return 0;
}

static errcode_t find_block_for_library(ext2_filsys fs, blk64_t goal, blk64_t *out)
{
    (void)goal;
    uint32_t count = 0;
    return find_free(fs->priv_data, 1, out, &count);
}

static void settle_superblock(struct space *space)
{
    ext2_filsys fs = space->fs;
    struct ext2_super_block *super = fs->super;
    fs->priv_data = space;
    fs->now = super->s_mkfs_time = super->s_lastcheck = FIXED_TIME;
    ext2fs_set_alloc_block_callback(fs, find_block_for_library, NULL);
    memcpy(super->s_uuid, fixed_uuid, sizeof(fixed_uuid));
    super->s_max_mnt_count = -1;
    super->s_def_hash_version = EXT2_HASH_HALF_MD4;
    super->s_flags |= EXT2_FLAGS_SIGNED_HASH;
    super->s_default_mount_opts = EXT2_DEFM_XATTR_USER | EXT2_DEFM_ACL;
    for (dgrp_t group = 0; group < fs->group_desc_count; group++)
        ext2fs_bg_flags_set(fs, group, EXT2_BG_INODE_ZEROED);
    for (ext2_ino_t reserved = 1; reserved < EXT2_GOOD_OLD_FIRST_INO; reserved++)
        if (reserved != EXT2_ROOT_INO)
            ext2fs_inode_alloc_stats2(fs, reserved, +1, false);
}

bool space_format(struct space *space, uint32_t inodes, uint64_t blocks, struct error *err)
{
    /* What the filesystem needs for itself depends on its size, so sizes are tried, upwards. */
    uint64_t total = MAX_OF(blocks + blocks_for((uint64_t)inodes * SPACE_INODE_SIZE), MIN_BLOCKS);
    for (uint32_t asked = inodes; total <= UINT32_MAX;) {
        errcode_t code = lay_out(space, asked, (uint32_t)total);
        if (code == EXT2_ET_TOOSMALL || code == EXT2_ET_TOO_MANY_INODES ||
            code == EXT2_ET_BLOCK_ALLOC_FAIL) {
            total += total / MIN_BLOCKS;
        } else if (!ext4_check(code, ERR_SYSTEM, err) ||
                   !pace_advance(space->pace, PACE_ENTRY_SIZE, err)) {
            return false;
        } else if (space->fs->super->s_inodes_count < inodes) {
            asked += space->fs->group_desc_count;
        } else if (ext2fs_free_blocks_count(space->fs->super) < blocks) {
            total += blocks - ext2fs_free_blocks_count(space->fs->super);
        } else {
            settle_superblock(space);
            off_t size = (off_t)ext2fs_blocks_count(space->fs->super) * FS_BLOCK_SIZE;
            return ftruncate(space->fd, size) == 0 || fail_errno(err, "size the image");
        }
    }
    return fail(err, ERR_LIMIT, "the image is too large for ext4");
}

uint64_t space_map_blocks(uint64_t run_count, uint64_t blocks)
{
    /* The filesystem's own blocks cut a run up, rarely more often than this. */
    uint64_t entries = run_count + blocks / (EXT_INIT_MAX_LEN / 4);
    uint64_t total = 0;
    while (entries > MAP_ROOT_FANOUT) {
        entries = entries / MAP_FANOUT + 1;
        total += entries;
    }
    return total;
}

static bool take_blocks(struct space *space, uint32_t wanted, blk64_t *start, uint32_t *count,
                        struct error *err)
{
    if (!ext4_check(find_free(space, wanted, start, count), ERR_SYSTEM, err))
        return false;
    ext2fs_block_alloc_stats_range(space->fs, *start, *count, +1);
    return true;
}

/* Takes the first part of `wanted`, and says where in the file it is and how large. */
static bool take_extent(struct space *space, struct run *wanted, struct extent *out,
                        struct error *err)
{
    blk64_t start = 0;
    uint32_t count = 0;
    if (!take_blocks(space, MIN_OF(wanted->count, EXT_INIT_MAX_LEN), &start, &count, err))
        return false;
    struct buf *extents = &space->extents;
    struct ext3_extent *last =
        extents->size ? (struct ext3_extent *)(extents->data + extents->size) - 1 : NULL;
    /* So the image does not depend on how the source had cut the file up. */
    uint32_t joined = 0;
    if (last && last->ee_block + last->ee_len == wanted->first &&
        last->ee_start + last->ee_len == start) {
        joined = MIN_OF(count, EXT_INIT_MAX_LEN - last->ee_len);
        last->ee_len += joined;
    }
    struct ext3_extent extent = {.ee_block = wanted->first + joined,
                                 .ee_len = (uint16_t)(count - joined),
                                 .ee_start = (uint32_t)start + joined};
    if (extent.ee_len)
        buf_append(extents, &extent, sizeof(extent));
    *out = (struct extent){space->fd, start * FS_BLOCK_SIZE, (uint64_t)count * FS_BLOCK_SIZE};
    *wanted =
        (struct run){wanted->first + count, wanted->count - count, wanted->source_block + count};
    return true;
}

bool space_write(struct space *space, struct slice bytes, struct error *err)
{
    for (struct run left = {.count = (uint32_t)blocks_for(bytes.size)}; left.count;) {
        size_t done = (size_t)left.first * FS_BLOCK_SIZE;
        struct extent to;
        if (!take_extent(space, &left, &to, err) ||
            !file_write_at(to.fd, bytes.data + done, MIN_OF(to.size, bytes.size - done),
                           (off_t)to.offset, err))
            return false;
    }
    return true;
}

static bool copy_some(struct space *space, size_t *copied, struct error *err)
{
    const struct extent *from = &space->uncopied;
    off_t from_offset = (off_t)from->offset;
    off_t to_offset = (off_t)space->uncopied_to;
    if (!space->copies_by_hand) {
        ssize_t count = copy_file_range(from->fd, &from_offset, space->fd, &to_offset,
                                        MIN_OF(from->size, COPY_SIZE), 0);
        /* Most likely they are on two filesystems. A real fault will show again. */
        space->copies_by_hand = count <= 0;
        *copied = (size_t)MAX_OF(count, 0);
        return true;
    }
    *copied = MIN_OF(from->size, HAND_COPY_SIZE);
    autofree uint8_t *block = must_realloc(NULL, *copied);
    return file_read_at(from->fd, block, *copied, from_offset, err) &&
           file_write_at(space->fd, block, *copied, to_offset, err);
}

static bool copy_all(struct space *space, struct error *err)
{
    for (size_t copied = 0; space->uncopied.size; space->uncopied.size -= copied) {
        if (!copy_some(space, &copied, err) || !pace_advance(space->pace, copied, err))
            return false;
        space->uncopied.offset += copied;
        space->uncopied_to += copied;
    }
    return true;
}

bool space_copy(struct space *space, int source, struct run run, struct error *err)
{
    struct extent *uncopied = &space->uncopied;
    while (run.count) {
        uint64_t offset = run.source_block * FS_BLOCK_SIZE;
        struct extent to;
        if (!take_extent(space, &run, &to, err))
            return false;
        if (uncopied->fd != source || uncopied->offset + uncopied->size != offset ||
            space->uncopied_to + uncopied->size != to.offset) {
            if (!copy_all(space, err))
                return false;
            *uncopied = (struct extent){source, offset};
            space->uncopied_to = to.offset;
        }
        uncopied->size += to.size;
    }
    return true;
}

static void put_map_node(void *node, size_t fanout, uint16_t depth, const uint8_t *entries,
                         size_t count)
{
    struct ext3_extent_header header = {EXT3_EXT_MAGIC, (uint16_t)count, (uint16_t)fanout, depth};
    memcpy(node, &header, sizeof(header));
    if (count)
        memcpy((uint8_t *)node + sizeof(header), entries, count * MAP_ENTRY_SIZE);
}

/* Moves the entries into blocks, and leaves one entry for each of those in their place. */
static bool add_map_level(struct space *space, uint16_t depth, struct error *err)
{
    uint8_t *entries = space->extents.data;
    size_t count = space->extents.size / MAP_ENTRY_SIZE;
    space->extents.size = 0;
    for (size_t at = 0; at < count; at += MAP_FANOUT) {
        uint8_t node[FS_BLOCK_SIZE] = {0};
        const uint8_t *first = entries + at * MAP_ENTRY_SIZE;
        put_map_node(node, MAP_FANOUT, depth, first, MIN_OF(count - at, MAP_FANOUT));
        blk64_t block = 0;
        uint32_t taken = 0;
        if (!take_blocks(space, 1, &block, &taken, err) ||
            !file_write_at(space->fd, node, sizeof(node), (off_t)(block * FS_BLOCK_SIZE), err))
            return false;
        /* Both kinds of entry begin with their first block in the file. */
        struct ext3_extent_idx index = {.ei_leaf = (uint32_t)block};
        memcpy(&index.ei_block, first, sizeof(index.ei_block));
        memcpy(entries + space->extents.size, &index, sizeof(index));
        space->extents.size += sizeof(index);
    }
    return true;
}

bool space_map(struct space *space, struct ext2_inode *inode, struct error *err)
{
    struct buf *extents = &space->extents;
    uint64_t blocks = 0;
    for (size_t at = 0; at < extents->size; at += MAP_ENTRY_SIZE)
        blocks += ((const struct ext3_extent *)(extents->data + at))->ee_len;
    uint16_t depth = 0;
    while (extents->size / MAP_ENTRY_SIZE > MAP_ROOT_FANOUT) {
        if (!add_map_level(space, depth++, err))
            return false;
        blocks += extents->size / MAP_ENTRY_SIZE;
    }
    put_map_node(inode->i_block, MAP_ROOT_FANOUT, depth, extents->data,
                 extents->size / MAP_ENTRY_SIZE);
    inode->i_flags |= EXT4_EXTENTS_FL;
    buf_clear(extents);
    return ext4_check(ext2fs_iblk_set(space->fs, inode, blocks), ERR_SYSTEM, err);
}

bool space_finish(struct space *space, struct error *err)
{
    return copy_all(space, err) && ext4_check(ext2fs_set_gdt_csum(space->fs), ERR_SYSTEM, err) &&
           ext4_check(ext2fs_flush2(space->fs, EXT2_FLAG_FLUSH_NO_SYNC), ERR_SYSTEM, err);
}
