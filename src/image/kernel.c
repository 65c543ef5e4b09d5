#include "image/kernel.h"

#include "base/reader.h"

#include <elf.h>
#include <lz4.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>

/* From Linux's boot protocol for x86. */
enum {
    SECTOR_SIZE = 512,
    SETUP_SECTORS_AT = 0x1f1,
    DEFAULT_SETUP_SECTORS = 4,
    HEADER_MAGIC_AT = 0x202,
    HEADER_MAGIC = 0x53726448, /* "HdrS" */
    PROTOCOL_AT = 0x206,
    FIRST_PROTOCOL_WITH_PAYLOAD = 0x208,
    PAYLOAD_OFFSET_AT = 0x248,
    PAYLOAD_SIZE_AT = 0x24c,
    LENGTH_WIDTH = 4,
};

enum {
    MAGIC_WIDTH = 4,
    XZ_MAX_MEMORY = 256 * MIB,
};

/* Fills exactly `size` bytes, or fails. */
typedef bool decompressor(struct slice packed, uint8_t *out, size_t size);

/* LZ4's legacy framing, which liblz4's frame reader does not know: blocks, each after its size. */
static bool decompress_lz4(struct slice packed, uint8_t *out, size_t size)
{
    struct reader blocks = rd_start(packed);
    rd_take(&blocks, MAGIC_WIDTH);
    size_t filled = 0;
    while (blocks.left) {
        struct slice block = rd_take(&blocks, rd_le(&blocks, LENGTH_WIDTH));
        if (!block.size)
            return false;
        int count = LZ4_decompress_safe((const char *)block.data, (char *)out + filled,
                                        (int)block.size, (int)(size - filled));
        if (count < 0)
            return false;
        filled += (size_t)count;
    }
    return filled == size;
}

static bool decompress_zstd(struct slice packed, uint8_t *out, size_t size)
{
    return ZSTD_decompress(out, size, packed.data, packed.size) == size;
}

static bool decompress_xz(struct slice packed, uint8_t *out, size_t size)
{
    uint64_t memory = XZ_MAX_MEMORY;
    size_t taken = 0, filled = 0;
    return lzma_stream_buffer_decode(&memory, 0, NULL, packed.data, &taken, packed.size, out,
                                     &filled, size) == LZMA_OK &&
           filled == size;
}

static bool has_magic(struct slice bytes, const char *magic)
{
    return bytes.size >= MAGIC_WIDTH && memcmp(bytes.data, magic, MAGIC_WIDTH) == 0;
}

static decompressor *decompressor_for(struct slice packed)
{
    if (has_magic(packed, "\x02\x21\x4c\x18"))
        return decompress_lz4;
    if (has_magic(packed, "\x28\xb5\x2f\xfd"))
        return decompress_zstd;
    return has_magic(packed, "\xfd\x37\x7a\x58") ? decompress_xz : NULL;
}

/* 0 if it lies beyond the end. */
static uint64_t number_at(struct slice image, size_t offset, size_t width)
{
    struct reader reader = rd_start(image);
    rd_take(&reader, offset);
    return rd_le(&reader, width);
}

static bool unpack_bzimage(struct slice image, size_t max_size, struct buf *elf, struct error *err)
{
    if (number_at(image, HEADER_MAGIC_AT, MAGIC_WIDTH) != HEADER_MAGIC ||
        number_at(image, PROTOCOL_AT, 2) < FIRST_PROTOCOL_WITH_PAYLOAD)
        return fail(err, ERR_INVALID, "the kernel is neither an ELF file nor a bzImage");
    uint64_t setup_sectors = number_at(image, SETUP_SECTORS_AT, 1);
    struct reader reader = rd_start(image);
    rd_take(&reader, (1 + (setup_sectors ? setup_sectors : DEFAULT_SETUP_SECTORS)) * SECTOR_SIZE);
    rd_take(&reader, number_at(image, PAYLOAD_OFFSET_AT, LENGTH_WIDTH));
    /* The payload ends with the size of what it holds. */
    struct slice packed =
        rd_take(&reader, number_at(image, PAYLOAD_SIZE_AT, LENGTH_WIDTH) - LENGTH_WIDTH);
    size_t size = rd_le(&reader, LENGTH_WIDTH);
    if (reader.bad)
        return fail(err, ERR_INVALID, "the bzImage is cut short");
    if (size > max_size)
        return fail(err, ERR_LIMIT, "the kernel is larger than %zu bytes", max_size);

    decompressor *decompress = decompressor_for(packed);
    if (!decompress)
        return fail(err, ERR_UNSUPPORTED,
                    "the bzImage is not compressed with LZ4, zstd or xz; use its vmlinux");
    if (!decompress(packed, buf_reserve(elf, size), size))
        return fail(err, ERR_INVALID, "the bzImage is damaged");
    buf_commit(elf, size);
    return has_magic(buf_slice(elf), ELFMAG) ||
           fail(err, ERR_INVALID, "the bzImage holds no ELF file");
}

bool kernel_unpack(struct slice image, size_t max_size, struct buf *elf, struct error *err)
{
    max_size = MIN_OF(max_size, (size_t)KERNEL_MAX_SIZE);
    buf_clear(elf);
    if (image.size > max_size)
        return fail(err, ERR_LIMIT, "the kernel is larger than %zu bytes", max_size);
    if (!has_magic(image, ELFMAG))
        return unpack_bzimage(image, max_size, elf, err);
    buf_append(elf, image.data, image.size);
    return true;
}
