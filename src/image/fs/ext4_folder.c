/*
 * A folder's blocks, made in one go: libext2fs would search the folder anew for each name, and
 * cannot start an index.
 */
#include "image/fs/ext4_table.h"

enum {
    DOT_SIZE = 12, /* of the record for "." or ".." */
    RECORD_HEAD_SIZE = 8,
    ROOT_INDEX_OFFSET = 2 * DOT_SIZE + sizeof(struct ext2_dx_root_info),
    ROOT_FANOUT = (FS_BLOCK_SIZE - ROOT_INDEX_OFFSET) / sizeof(struct ext2_dx_entry),
    BRANCH_FANOUT = (FS_BLOCK_SIZE - RECORD_HEAD_SIZE) / sizeof(struct ext2_dx_entry),
    /* In an index: names with this hash are in the block before, too. */
    HASH_CONTINUES = 1,
};

struct record {
    const char *name;
    uint32_t row;
    ext2_dirhash_t hash;
};

struct encoder {
    const struct table *table;
    struct buf *out;
    size_t last_record, end; /* as offsets in `out` */
};

static uint8_t type_of(const struct inode *inode)
{
    switch (inode->attributes.mode & S_IFMT) {
    case S_IFDIR:
        return EXT2_FT_DIR;
    case S_IFLNK:
        return EXT2_FT_SYMLINK;
    case S_IFCHR:
        return EXT2_FT_CHRDEV;
    case S_IFBLK:
        return EXT2_FT_BLKDEV;
    case S_IFIFO:
        return EXT2_FT_FIFO;
    case S_IFSOCK:
        return EXT2_FT_SOCK;
    default:
        return EXT2_FT_REG_FILE;
    }
}

static size_t record_size(const char *name)
{
    return RECORD_HEAD_SIZE + (strlen(name) + EXT2_DIR_ROUND) / EXT2_DIR_PAD * EXT2_DIR_PAD;
}

static void set_length(const struct encoder *encoder, size_t record, size_t end)
{
    uint16_t length = (uint16_t)(end - record);
    memcpy(encoder->out->data + record + offsetof(struct ext2_dir_entry, rec_len), &length,
           sizeof(length));
}

/* It starts as one unused record, which is also what hides an index from a plain listing. */
static uint32_t add_block(struct encoder *encoder)
{
    struct buf *out = encoder->out;
    encoder->last_record = encoder->end = out->size;
    memset(buf_reserve(out, FS_BLOCK_SIZE), 0, FS_BLOCK_SIZE);
    buf_commit(out, FS_BLOCK_SIZE);
    set_length(encoder, encoder->end, out->size);
    return (uint32_t)(encoder->end / FS_BLOCK_SIZE);
}

/* A block's last record reaches to its end. */
static void add_record(struct encoder *encoder, const char *name, uint32_t row)
{
    size_t length = strlen(name);
    struct ext2_dir_entry_2 record = {
        .inode = number_of_row(row),
        .rec_len = (uint16_t)(encoder->out->size - encoder->end),
        .name_len = (uint8_t)length,
        .file_type = type_of(encoder->table->rows[row].inode),
    };
    memcpy(record.name, name, length);
    set_length(encoder, encoder->last_record, encoder->end);
    memcpy(encoder->out->data + encoder->end, &record, RECORD_HEAD_SIZE + length);
    encoder->last_record = encoder->end;
    encoder->end += record_size(name);
}

/* The first entry needs no hash, and the counts take its place. */
static void put_index(uint8_t *at, size_t fanout, const struct ext2_dx_entry *entries, size_t count)
{
    struct ext2_dx_countlimit counts = {.limit = (uint16_t)fanout, .count = (uint16_t)count};
    memcpy(at, entries, count * sizeof(*entries));
    memcpy(at, &counts, sizeof(counts));
}

static bool add_index(struct encoder *encoder, const struct ext2_dx_entry *entries, size_t count,
                      struct error *err)
{
    if (count > (size_t)ROOT_FANOUT * BRANCH_FANOUT)
        return fail(err, ERR_LIMIT, "the folder has more names than ext4 can index");
    struct ext2_dx_root_info info = {.hash_version = EXT2_HASH_HALF_MD4,
                                     .info_length = sizeof(info),
                                     .indirect_levels = count > ROOT_FANOUT};
    struct ext2_dx_entry branches[ROOT_FANOUT];
    size_t branch_count = 0;
    for (size_t at = 0; info.indirect_levels && at < count; at += BRANCH_FANOUT) {
        branches[branch_count++] = (struct ext2_dx_entry){entries[at].hash, add_block(encoder)};
        put_index(encoder->out->data + encoder->end + RECORD_HEAD_SIZE, BRANCH_FANOUT, entries + at,
                  MIN_OF(count - at, BRANCH_FANOUT));
    }
    uint8_t *root = encoder->out->data + ROOT_INDEX_OFFSET;
    memcpy(root - sizeof(info), &info, sizeof(info));
    put_index(root, ROOT_FANOUT, branch_count ? branches : entries,
              branch_count ? branch_count : count);
    return true;
}

static int by_hash(const void *first, const void *second)
{
    const struct record *a = first;
    const struct record *b = second;
    if (a->hash != b->hash)
        return a->hash < b->hash ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool add_indexed(struct encoder *encoder, const struct child *children, size_t count,
                        struct error *err)
{
    autofree struct record *records = must_alloc(count * sizeof(*records));
    for (size_t i = 0; i < count; i++) {
        const char *name = children[i].name;
        records[i] = (struct record){name, children[i].row};
        if (ext2fs_dirhash(EXT2_HASH_HALF_MD4, name, (int)strlen(name), NULL, &records[i].hash,
                           NULL))
            abort();
    }
    qsort(records, count, sizeof(*records), by_hash);
    autofree struct ext2_dx_entry *leaves = must_alloc(count * sizeof(*leaves));
    size_t leaf_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || encoder->end + record_size(records[i].name) > encoder->out->size) {
            bool continues = i > 0 && records[i - 1].hash == records[i].hash;
            leaves[leaf_count++] = (struct ext2_dx_entry){
                records[i].hash | (continues ? HASH_CONTINUES : 0), add_block(encoder)};
        }
        add_record(encoder, records[i].name, records[i].row);
    }
    return add_index(encoder, leaves, leaf_count, err);
}

bool table_encode_folder(const struct table *table, uint32_t row, struct buf *out,
                         struct error *err)
{
    const struct row *folder = &table->rows[row];
    const struct child *children = table->children + folder->first_child;
    struct encoder encoder = {table, out};
    buf_clear(out);
    add_block(&encoder);
    add_record(&encoder, ".", row);
    add_record(&encoder, "..", folder->parent);
    size_t size = encoder.end;
    for (uint32_t i = 0; i < folder->child_count; i++)
        size += record_size(children[i].name);
    if (size > FS_BLOCK_SIZE)
        return add_indexed(&encoder, children, folder->child_count, err);
    for (uint32_t i = 0; i < folder->child_count; i++)
        add_record(&encoder, children[i].name, children[i].row);
    return true;
}
