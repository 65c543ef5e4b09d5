/* The input is damage to a sound image: two bytes choose a place, and the third is put there. */
#include "tree_check.h"

#include "../unit/tree_tar.h"
#include "base/reader.h"

enum {
    BLOCK = 4096,
    /* Only the parts of the image that are not all zeros are worth damaging. */
    PART_SIZE = 16,
};

static struct buf sound, part_offsets;

static void add_samples(struct buf *tar)
{
    static const char acl[] = "\2\0\0\0\1\0\7\0\0\0\0\0\4\0\5\0\0\0\0\0\40\0\0\0\0\0\0\0";
    static uint8_t holes[12 * BLOCK];
    for (size_t at = 0; at < sizeof(holes); at += 2 * BLOCK)
        holes[at] = 1;
    autofree char *long_link = must_format("long->%070d", 0);
    const struct item items[] = {
        {"d/e/file=1", .xattr = "user.large", .value = {holes, 200}},
        {"d/", .xattr = "system.posix_acl_default", .value = {(uint8_t *)acl, sizeof(acl) - 1}},
        {"hard=>d/e/file"},
        {"short->d"},
        {long_link},
        {"null", '3', .major = 1, .minor = 3},
        {"holes", .contents = {holes, sizeof(holes)}},
    };
    for (size_t i = 0; i < COUNT_OF(items); i++)
        tar_add(tar, items[i]);
}

static void make_sound_image(void)
{
    autobuf struct buf tar = {0};
    add_samples(&tar);
    autoclose int layer = file_with(tar.data, tar.size);
    autoclose int spool = file_with(NULL, 0);
    autoclose int image = file_with(NULL, 0);
    autotree struct tree *tree = tree_new(spool, FUZZ_LIMITS, (struct tree_pulse){0});
    struct error err;
    char diff_id[DIGEST_SIZE];
    if (!tree_add_layer(tree, (struct extent){layer, 0, tar.size}, diff_id, &err) ||
        !tree_write_ext4(tree, image, &err))
        abort();
    size_t size = (size_t)lseek(image, 0, SEEK_END);
    if (!file_read_at(image, buf_reserve(&sound, size), size, 0, &err))
        abort();
    buf_commit(&sound, size);
    for (size_t at = 0; at < size; at += PART_SIZE) {
        /* Nor is the padding of the bitmaps. */
        bool is_uniform = memcmp(sound.data + at, sound.data + at + 1, PART_SIZE - 1) == 0;
        if (!is_uniform)
            buf_append(&part_offsets, &at, sizeof(at));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!sound.size)
        make_sound_image();
    struct error err;
    autoclose int image = file_with(sound.data, sound.size);
    const size_t *offsets = (const size_t *)part_offsets.data;
    for (struct reader damage = rd_start((struct slice){data, size}); damage.left >= 3;) {
        size_t place = rd_be(&damage, 2) % (part_offsets.size / sizeof(size_t) * PART_SIZE);
        if (!file_write_at(image, rd_take(&damage, 1).data, 1,
                           (off_t)(offsets[place / PART_SIZE] + place % PART_SIZE), &err))
            abort();
    }
    autotree struct tree *tree = tree_new(-1, FUZZ_LIMITS, (struct tree_pulse){0});
    if (tree_add_ext4(tree, image, &err))
        check_tree(tree);
    else if (size < 3)
        abort();
    return 0;
}
