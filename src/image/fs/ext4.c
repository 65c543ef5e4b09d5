#include "image/fs/ext4.h"

#include "base/text.h"

struct channel {
    struct struct_io_channel io;
    int fd;
};

static errcode_t open_channel(const char *name, int flags, io_channel *out)
{
    (void)flags;
    uint64_t fd = 0;
    if (!text_to_number(name, INT_MAX, &fd))
        return EXT2_ET_BAD_DEVICE_NAME;
    struct channel *channel = must_alloc(sizeof(*channel));
    *channel = (struct channel){
        {EXT2_ET_MAGIC_IO_CHANNEL, &ext4_descriptor_io, .block_size = KIB, .refcount = 1}, (int)fd};
    *out = &channel->io;
    return 0;
}

static errcode_t close_channel(io_channel io)
{
    if (--io->refcount == 0)
        free(io);
    return 0;
}

static errcode_t set_block_size(io_channel io, int size)
{
    io->block_size = size;
    return 0;
}

/* A negative count is in bytes. */
static size_t size_of(io_channel io, int count)
{
    return count < 0 ? (size_t)-count : (size_t)count * (size_t)io->block_size;
}

static errcode_t read_blocks(io_channel io, unsigned long long block, int count, void *data)
{
    struct error err;
    if (file_read_at(((struct channel *)io)->fd, data, size_of(io, count),
                     (off_t)(block * (size_t)io->block_size), &err))
        return 0;
    return err.sys ? err.sys : EXT2_ET_SHORT_READ;
}

static errcode_t write_blocks(io_channel io, unsigned long long block, int count, const void *data)
{
    struct error err;
    if (file_write_at(((struct channel *)io)->fd, data, size_of(io, count),
                      (off_t)(block * (size_t)io->block_size), &err))
        return 0;
    return err.sys ? err.sys : EXT2_ET_SHORT_WRITE;
}

static errcode_t read_low_blocks(io_channel io, unsigned long block, int count, void *data)
{
    return read_blocks(io, block, count, data);
}

static errcode_t write_low_blocks(io_channel io, unsigned long block, int count, const void *data)
{
    return write_blocks(io, block, count, data);
}

static errcode_t flush_nothing(io_channel io)
{
    (void)io;
    return 0;
}

/* The library's own would probe the device with ioctls, and close the descriptor. */
struct struct_io_manager ext4_descriptor_io = {
    .magic = EXT2_ET_MAGIC_IO_MANAGER,
    .name = "descriptor",
    .open = open_channel,
    .close = close_channel,
    .set_blksize = set_block_size,
    .read_blk = read_low_blocks,
    .write_blk = write_low_blocks,
    .flush = flush_nothing,
    .read_blk64 = read_blocks,
    .write_blk64 = write_blocks,
};

void ext4_drop(ext2_filsys *fs)
{
    if (*fs)
        ext2fs_free(pointer_move(fs));
}

void ext4_xattrs_drop(struct ext2_xattr_handle **handle)
{
    if (*handle)
        ext2fs_xattrs_close(handle);
}

bool ext4_check(errcode_t code, enum error_kind kind, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!code)
        return true;
    if (code < EXT2_ET_BASE) {
        errno = (int)code;
        return fail_errno(err, "ext4");
    }
    pthread_once(&once, initialize_ext2_error_table);
    return fail(err, kind, "%s", error_message(code));
}
