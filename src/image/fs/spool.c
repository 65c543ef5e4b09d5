#include "image/fs/spool.h"

#include "base/reader.h"

enum {
    WRITE_SIZE = 256 * KIB
};

void spooler_free(struct spooler *spooler)
{
    buf_free(&spooler->unwritten);
    buf_free(&spooler->runs);
}

bool spooler_flush(struct spooler *spooler, struct error *err)
{
    struct buf *unwritten = &spooler->unwritten;
    uint64_t offset = spooler->tree->spool_blocks * FS_BLOCK_SIZE - unwritten->size;
    if (!file_write_at(spooler->tree->spool, unwritten->data, unwritten->size, (off_t)offset, err))
        return fail_wrap(err, "keep the layer's contents");
    buf_clear(unwritten);
    return true;
}

static bool note_block(struct spooler *spooler, struct error *err)
{
    struct buf *runs = &spooler->runs;
    struct run run = {spooler->open_block, 1, spooler->tree->spool_blocks++};
    struct run *last = runs->size ? (struct run *)(runs->data + runs->size) - 1 : NULL;
    if (last && last->first + last->count == run.first) {
        last->count++;
        return true;
    }
    buf_append(runs, &run, sizeof(run));
    return tree_count_memory(spooler->tree, sizeof(run), err);
}

static bool close_block(struct spooler *spooler, struct error *err)
{
    size_t size = spooler->open_size;
    if (!size)
        return true;
    spooler->open_size = 0;
    uint8_t *block = spooler->unwritten.data + spooler->unwritten.size;
    if (!block[0] && memcmp(block, block + 1, size - 1) == 0)
        return true;
    memset(block + size, 0, FS_BLOCK_SIZE - size);
    buf_commit(&spooler->unwritten, FS_BLOCK_SIZE);
    return note_block(spooler, err) &&
           (spooler->unwritten.size < WRITE_SIZE || spooler_flush(spooler, err));
}

bool spooler_add(struct spooler *spooler, uint64_t offset, struct slice piece, struct error *err)
{
    for (struct reader reader = rd_start(piece); reader.left;) {
        if (offset / FS_BLOCK_SIZE != spooler->open_block && !close_block(spooler, err))
            return false;
        if (!spooler->open_size)
            buf_reserve(&spooler->unwritten, FS_BLOCK_SIZE);
        uint8_t *block = spooler->unwritten.data + spooler->unwritten.size;
        size_t start = offset % FS_BLOCK_SIZE;
        struct slice part = rd_take(&reader, MIN_OF(reader.left, FS_BLOCK_SIZE - start));
        memset(block + spooler->open_size, 0, start - spooler->open_size);
        memcpy(block + start, part.data, part.size);
        spooler->open_block = (uint32_t)(offset / FS_BLOCK_SIZE);
        spooler->open_size = start + part.size;
        offset += part.size;
    }
    return true;
}

bool spooler_end_file(struct spooler *spooler, struct inode *file, struct error *err)
{
    struct tree *tree = spooler->tree;
    if (!close_block(spooler, err))
        return false;
    /* They were counted as they came, and their copy is about to be. */
    tree->memory -= spooler->runs.size;
    bool kept = inode_set_runs(tree, file, tree->spool, buf_slice(&spooler->runs), err);
    buf_clear(&spooler->runs);
    return kept;
}
