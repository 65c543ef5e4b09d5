/* Writes a tree's inodes. Folders come first, so that a guest's lookups read few parts. */
#include "base/text.h"
#include "image/fs/ext4_space.h"
#include "image/fs/ext4_table.h"

enum {
    /* A shorter target takes the place of the map. */
    SHORT_TARGET_SIZE = EXT2_N_BLOCKS * sizeof(uint32_t),
    /* For maps that grow beyond the estimate: each of a group's own parts can cut one file. */
    SPARE_BLOCKS_PER_GROUP = 4,
    GROUP_SIZE = 8 * FS_BLOCK_SIZE, /* in blocks, and at most in inodes */
};

/* The year 2310. ext4 goes further, but e2fsck takes later times for an old kernel's mistake. */
static const time_t latest_time = ((time_t)3 << 32) + INT32_MIN - 1;

struct writer {
    const struct table *table;
    struct space *space;
    struct buf *folder_blocks;
    struct error *err;
};

/* Runs with no hole between them count as one: the image must not depend on the source's layout. */
static void measure_file(const struct inode *file, uint64_t *run_count, uint64_t *blocks)
{
    const struct run *runs = file->file.runs;
    *run_count = *blocks = 0;
    for (uint32_t i = 0; i < file->file.run_count; i++) {
        *run_count += i == 0 || runs[i - 1].first + runs[i - 1].count != runs[i].first;
        *blocks += runs[i].count;
    }
}

static bool count_blocks(const struct writer *writer, uint64_t max_size, uint64_t *out)
{
    const struct table *table = writer->table;
    uint64_t total = 0;
    uint64_t contents = 0;
    for (uint32_t row = 0; row < table->row_count; row++) {
        const struct inode *inode = table->rows[row].inode;
        uint64_t blocks = 0;
        uint64_t runs = 1;
        if (inode_is(inode, S_IFDIR)) {
            if (!table_encode_folder(table, row, writer->folder_blocks, writer->err))
                return table_blame(table, row, writer->err);
            blocks = blocks_for(writer->folder_blocks->size);
        } else if (inode_is(inode, S_IFLNK)) {
            blocks = strlen(inode->target) >= SHORT_TARGET_SIZE;
        } else if (inode_is(inode, S_IFREG)) {
            measure_file(inode, &runs, &blocks);
            contents += blocks;
        }
        total += blocks + space_map_blocks(runs, blocks) + (inode->attributes.xattrs != NULL);
        if (!pace_advance(writer->space->pace, PACE_ENTRY_SIZE, writer->err))
            return false;
    }
    *out = total + ((total + table->row_count) / GROUP_SIZE + 1) * SPARE_BLOCKS_PER_GROUP;
    /* Only the copies of a file with too many names can take it past the limit. */
    return contents <= max_size / FS_BLOCK_SIZE || tree_fail_size(max_size, writer->err);
}

static struct ext2_inode_large encode_attributes(const struct row *row)
{
    const struct attributes *attributes = &row->inode->attributes;
    time_t seconds = MAX_OF(MIN_OF(attributes->modified.tv_sec, latest_time), INT32_MIN);
    uint32_t epoch = (uint32_t)((seconds - (int32_t)seconds) >> 32);
    struct ext2_inode_large raw = {
        .i_mode = (uint16_t)attributes->mode,
        .i_uid = (uint16_t)attributes->uid,
        .i_gid = (uint16_t)attributes->gid,
        .osd2.linux2 = {.l_i_uid_high = attributes->uid >> 16,
                        .l_i_gid_high = attributes->gid >> 16},
        /* For a folder, 1 means too many to count. */
        .i_links_count = row->links > EXT2_LINK_MAX ? 1 : (uint16_t)row->links,
        .i_extra_isize = sizeof(raw) - EXT2_GOOD_OLD_INODE_SIZE,
        .i_mtime = (uint32_t)seconds,
        .i_mtime_extra = (uint32_t)attributes->modified.tv_nsec << EXT4_EPOCH_BITS | epoch,
    };
    raw.i_atime = raw.i_ctime = raw.i_crtime = raw.i_mtime;
    raw.i_atime_extra = raw.i_ctime_extra = raw.i_crtime_extra = raw.i_mtime_extra;
    return raw;
}

static void set_size(struct ext2_inode *raw, uint64_t size)
{
    raw->i_size = (uint32_t)size;
    raw->i_size_high = (uint32_t)(size >> 32);
}

static bool write_bytes(const struct writer *writer, struct slice bytes, struct ext2_inode *raw)
{
    set_size(raw, bytes.size);
    return space_write(writer->space, bytes, writer->err) &&
           space_map(writer->space, raw, writer->err);
}

static bool write_contents(const struct writer *writer, uint32_t row, struct ext2_inode *raw)
{
    const struct inode *inode = writer->table->rows[row].inode;
    if (inode_is(inode, S_IFDIR)) {
        if (!table_encode_folder(writer->table, row, writer->folder_blocks, writer->err))
            return false;
        if (writer->folder_blocks->size > FS_BLOCK_SIZE)
            raw->i_flags |= EXT2_INDEX_FL;
        return write_bytes(writer, buf_slice(writer->folder_blocks), raw);
    }
    if (inode_is(inode, S_IFREG)) {
        set_size(raw, inode->file.size);
        for (uint32_t i = 0; i < inode->file.run_count; i++)
            if (!space_copy(writer->space, inode->file.source, inode->file.runs[i], writer->err))
                return false;
        return space_map(writer->space, raw, writer->err);
    }
    if (inode_is(inode, S_IFLNK)) {
        struct slice target = text_slice(inode->target);
        if (target.size >= SHORT_TARGET_SIZE)
            return write_bytes(writer, target, raw);
        set_size(raw, target.size);
        memcpy(raw->i_block, target.data, target.size);
    } else if (inode_is(inode, S_IFCHR) || inode_is(inode, S_IFBLK)) {
        uint32_t minor = inode->device.minor;
        uint32_t number = (minor & 0xff) | inode->device.major << 8 | (minor & ~0xffU) << 12;
        raw->i_block[number > UINT16_MAX] = number;
    }
    return true;
}

static bool write_xattrs(const struct writer *writer, ext2_ino_t number, const struct xattr *xattr)
{
    autoxattrs struct ext2_xattr_handle *handle = NULL;
    errcode_t code = xattr ? ext2fs_xattrs_open(writer->space->fs, number, &handle) : 0;
    for (; xattr && !code; xattr = xattr->next)
        code = ext2fs_xattr_set(handle, xattr->name, xattr->value.data, xattr->value.size);
    if (code == EXT2_ET_EA_NO_SPACE)
        return fail(writer->err, ERR_LIMIT,
                    "its extended attributes do not fit in a block of %d bytes", FS_BLOCK_SIZE);
    return ext4_check(code, ERR_SYSTEM, writer->err);
}

static bool write_inode(const struct writer *writer, uint32_t row)
{
    ext2_filsys fs = writer->space->fs;
    const struct inode *inode = writer->table->rows[row].inode;
    ext2_ino_t number = number_of_row(row);
    union {
        struct ext2_inode_large large;
        struct ext2_inode small;
        uint8_t bytes[SPACE_INODE_SIZE];
    } raw = {.bytes = {0}};
    raw.large = encode_attributes(&writer->table->rows[row]);
    ext2fs_inode_alloc_stats2(fs, number, +1, inode_is(inode, S_IFDIR));
    return write_contents(writer, row, &raw.small) &&
           ext4_check(ext2fs_write_inode_full(fs, number, &raw.small, sizeof(raw)), ERR_SYSTEM,
                      writer->err) &&
           write_xattrs(writer, number, inode->attributes.xattrs);
}

static bool write_inodes(const struct writer *writer, bool of_folders)
{
    const struct table *table = writer->table;
    for (uint32_t row = 0; row < table->row_count; row++) {
        if (inode_is(table->rows[row].inode, S_IFDIR) != of_folders)
            continue;
        if (!write_inode(writer, row))
            return table_blame(table, row, writer->err);
        if (!pace_advance(writer->space->pace, PACE_ENTRY_SIZE, writer->err))
            return false;
    }
    return true;
}

bool tree_write_ext4(const struct tree *tree, int fd, struct error *err)
{
    struct pace pace = {tree->pace.pulse};
    autotable struct table table = {0};
    autospace struct space space = {fd, &pace};
    autobuf struct buf folder_blocks = {0};
    const struct writer writer = {&table, &space, &folder_blocks, err};
    uint64_t blocks = 0;
    return (table_fill(&table, tree, &pace, err) &&
            count_blocks(&writer, tree->limits.size, &blocks) &&
            space_format(&space, number_of_row(table.row_count - 1), blocks, err) &&
            write_inodes(&writer, true) && write_inodes(&writer, false) &&
            space_finish(&space, err)) ||
           fail_wrap(err, "write the image");
}
