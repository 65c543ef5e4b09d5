#include "unit.h"

#include "image/kernel.h"

#include <lz4.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>

enum {
    ELF_SIZE = 4096,
    PAYLOAD_OFFSET = 100,
    PAYLOAD_AT = 2 * 512 + PAYLOAD_OFFSET,
    ROOM = 2 * ELF_SIZE,
};

static const uint8_t elf[ELF_SIZE] = "\177ELF and the rest";

static void put_le32(uint8_t *at, size_t value)
{
    for (size_t i = 0; i < 4; i++)
        at[i] = (uint8_t)(value >> (8 * i));
}

static size_t pack_lz4(uint8_t *out)
{
    put_le32(out, 0x184c2102);
    size_t size = 4;
    for (size_t at = 0; at < ELF_SIZE; at += ELF_SIZE / 2) {
        size_t block = (size_t)LZ4_compress_default((const char *)elf + at, (char *)out + size + 4,
                                                    ELF_SIZE / 2, ELF_SIZE / 2);
        put_le32(out + size, block);
        size += 4 + block;
    }
    return size;
}

static size_t pack_zstd(uint8_t *out)
{
    return ZSTD_compress(out, ELF_SIZE, elf, ELF_SIZE, 1);
}

static size_t pack_xz(uint8_t *out)
{
    size_t size = 0;
    assert_int_equal(
        lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, elf, ELF_SIZE, out, &size, ELF_SIZE),
        LZMA_OK);
    return size;
}

static size_t pack_unknown(uint8_t *out)
{
    put_le32(out, 0x00088b1f);
    return 4;
}

static struct slice make_bzimage(uint8_t image[ROOM], size_t (*pack)(uint8_t *), size_t claimed)
{
    memset(image, 0, ROOM);
    image[0x1f1] = 1;
    put_le32(image + 0x202, 0x53726448);
    put_le32(image + 0x206, 0x20f);
    size_t size = pack(image + PAYLOAD_AT);
    put_le32(image + PAYLOAD_AT + size, claimed);
    put_le32(image + 0x248, PAYLOAD_OFFSET);
    put_le32(image + 0x24c, size + 4);
    return (struct slice){image, PAYLOAD_AT + size + 4};
}

static enum error_kind unpack(struct slice image)
{
    autobuf struct buf out = {0};
    struct error err;
    if (!kernel_unpack(image, MIB, &out, &err))
        return err.kind;
    assert_int_equal(out.size, ELF_SIZE);
    assert_memory_equal(out.data, elf, ELF_SIZE);
    return ERR_NONE;
}

static void unpacks_each_compression(void **state)
{
    (void)state;
    size_t (*const packers[])(uint8_t *) = {pack_lz4, pack_zstd, pack_xz};
    uint8_t room[ROOM];
    for (size_t i = 0; i < COUNT_OF(packers); i++) {
        struct slice image = make_bzimage(room, packers[i], ELF_SIZE);
        assert_int_equal(unpack(image), ERR_NONE);
        while (image.size--)
            assert_int_equal(unpack(image), ERR_INVALID);
        assert_int_equal(unpack(make_bzimage(room, packers[i], ELF_SIZE - 1)), ERR_INVALID);
        assert_int_equal(unpack(make_bzimage(room, packers[i], ELF_SIZE + 1)), ERR_INVALID);
        assert_int_equal(unpack(make_bzimage(room, packers[i], MIB + 1)), ERR_LIMIT);
    }
    assert_int_equal(unpack(make_bzimage(room, pack_unknown, ELF_SIZE)), ERR_UNSUPPORTED);
}

static void takes_an_elf_file_as_it_is(void **state)
{
    (void)state;
    assert_int_equal(unpack((struct slice){elf, ELF_SIZE}), ERR_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unpacks_each_compression),
        cmocka_unit_test(takes_an_elf_file_as_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
