/* The format of an object. */
#include "unit.h"

#include "base/id.h"
#include "base/text.h"
#include "store/s3/packing.h"

#include <sys/mman.h>
#include <sys/stat.h>

enum {
    WORD_CHUNK_SIZE = 4 + 4 + 16
};

static const uint8_t key[BUCKET_KEY_SIZE] = {1}, other_key[BUCKET_KEY_SIZE] = {2};
static struct error err;

static bool append(void *buf, struct slice bytes, struct error *unused)
{
    (void)unused;
    buf_append(buf, bytes.data, bytes.size);
    return true;
}

static bool append_chunk(void *buf, struct slice chunk, bool last, struct error *unused)
{
    (void)last;
    return append(buf, chunk, unused);
}

static struct buf seal_words(void)
{
    static const char *const words[] = {"one ", "two ", "end."};
    autoenvelope struct envelope envelope = {key, "name"};
    struct buf object = {0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        assert_true(envelope_seal(&envelope, text_slice(words[i]), i == 2, append, &object, &err));
    assert_int_equal(object.size, ENVELOPE_HEADER_SIZE + 3 * WORD_CHUNK_SIZE);
    return object;
}

static bool opens(struct slice object, const uint8_t *with, const char *name, size_t step)
{
    autoenvelope struct envelope envelope = {with, name};
    autobuf struct buf words = {0};
    bool opened = true;
    for (size_t at = 0; opened && at < object.size; at += step) {
        const struct slice piece = {object.data + at, MIN_OF(step, object.size - at)};
        opened = envelope_open(&envelope, piece, append_chunk, &words, &err);
    }
    /* Nothing false gets out, even before the damage is found. */
    assert_true(text_starts("one two end.", buf_text(&words)));
    if (opened && envelope_check_end(&envelope, &err))
        return text_equal(buf_text(&words), "one two end.");
    assert_int_equal(err.kind, ERR_PRECONDITION);
    return false;
}

static void opens_in_pieces_of_any_size(void **state)
{
    (void)state;
    autobuf struct buf object = seal_words();
    assert_null(memmem(object.data, object.size, "two ", 4));
    for (size_t step = 1; step <= object.size; step++)
        assert_true(opens(buf_slice(&object), key, "name", step));
}

static void needs_its_key_and_its_name(void **state)
{
    (void)state;
    autobuf struct buf object = seal_words();
    assert_false(opens(buf_slice(&object), other_key, "name", KIB));
    assert_non_null(strstr(err.text, "another cluster's key"));
    assert_false(opens(buf_slice(&object), key, "other", KIB));
    object.data[8] = ENVELOPE_FORMAT + 1;
    assert_false(opens(buf_slice(&object), key, "name", KIB));
    assert_non_null(strstr(err.text, "newer Airlock"));
}

static void notices_every_changed_bit_and_every_cut(void **state)
{
    (void)state;
    autobuf struct buf object = seal_words();
    for (size_t bit = 0; bit < 8 * object.size; bit++) {
        object.data[bit / 8] ^= 1U << bit % 8;
        assert_false(opens(buf_slice(&object), key, "name", KIB));
        object.data[bit / 8] ^= 1U << bit % 8;
    }
    for (size_t size = 0; size < object.size; size++)
        assert_false(opens((struct slice){object.data, size}, key, "name", KIB));
    buf_append_text(&object, "x");
    assert_false(opens(buf_slice(&object), key, "name", KIB));
}

/* 0 to 2 are its own chunks, and 3 to 5 those of another object with the same name and words. */
static void notices_chunks_out_of_place(void **state)
{
    (void)state;
    static const char *const orders[] = {"012", "102", "02", "2", "0012", "0122", "042", "015"};
    autobuf struct buf own = seal_words();
    autobuf struct buf twin = seal_words();
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        autobuf struct buf object = {0};
        buf_append(&object, own.data, ENVELOPE_HEADER_SIZE);
        for (const char *digit = orders[i]; *digit; digit++) {
            const uint8_t *chunks = (*digit < '3' ? own : twin).data + ENVELOPE_HEADER_SIZE;
            buf_append(&object, chunks + (*digit - '0') % 3 * WORD_CHUNK_SIZE, WORD_CHUNK_SIZE);
        }
        assert_int_equal(opens(buf_slice(&object), key, "name", KIB), i == 0);
    }
}

static struct stat status_of(int fd)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    return status;
}

static void keeps_holes_and_makes_more_of_zeros(void **state)
{
    (void)state;
    const size_t size = 3 * MIB + 5;
    const off_t far = (off_t)5000 * MIB + 3, length = far * 2;
    autofree uint8_t *data = must_alloc(size);
    autofree uint8_t *copy = must_alloc(size);
    random_fill(data, size);
    memset(data + MIB, 0, MIB);
    const int from[] = {memfd_create("sparse", 0), -1, memfd_create("empty", 0)};
    const int to[] = {memfd_create("0", 0), memfd_create("1", 0), memfd_create("2", 0)};
    assert_true(file_write_at(from[0], data, size, far, &err));
    assert_int_equal(ftruncate(from[0], length), 0);

    autounpacking struct unpacking unpacking = {{to, 3}};
    assert_true(pack_files((struct object_files){from, 3}, unpack_chunk, &unpacking,
                           wait_until_canceled(-1), &err));
    assert_int_equal(unpacking.present, 5);
    assert_int_equal(status_of(to[0]).st_size, length);
    assert_int_equal(status_of(to[2]).st_size, 0);
    off_t kept = 0;
    for (off_t at = 0, end = 0; file_next_data(to[0], &at, &end, &err) && at < end;)
        kept += end - at;
    assert_in_range(kept, 2 * MIB, 2 * MIB + 16 * KIB);
    assert_true(file_read_at(to[0], copy, size, far, &err));
    assert_memory_equal(copy, data, size);

    autounpacking struct unpacking older = {{to, 2}};
    assert_false(pack_files((struct object_files){from, 3}, unpack_chunk, &older,
                            wait_until_canceled(-1), &err));
    assert_non_null(strstr(err.text, "newer Airlock"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(opens_in_pieces_of_any_size),
        cmocka_unit_test(needs_its_key_and_its_name),
        cmocka_unit_test(notices_every_changed_bit_and_every_cut),
        cmocka_unit_test(notices_chunks_out_of_place),
        cmocka_unit_test(keeps_holes_and_makes_more_of_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
