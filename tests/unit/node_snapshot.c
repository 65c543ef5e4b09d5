#include "unit.h"

#include "base/file.h"
#include "node/snapshot.h"

#include <string.h>
#include <sys/mman.h>

enum {
    PAGE = 4 * KIB,
    MEMORY_SIZE = 2 * MIB,
    ROUNDS = 20,
};

static const struct slice device_state = {(const uint8_t *)"devices", 7};

static bool apply(void *context, uint64_t offset, struct slice bytes, struct error *err)
{
    (void)err;
    memcpy((uint8_t *)context + offset, bytes.data, bytes.size);
    return true;
}

/* Saves random runs of random pages, and leaves in `expected` what a restore must give. */
static int save_random(unsigned seed, uint8_t *expected)
{
    autoclose int memory = memfd_create("memory", 0);
    int file = memfd_create("snapshot", 0);
    autowriter struct snapshot_writer writer = {0};
    struct error err;
    memset(expected, 0, MEMORY_SIZE);
    assert_true(snapshot_begin(&writer, file, MEMORY_SIZE, device_state, &err));
    for (size_t at = 0; at < MEMORY_SIZE;) {
        size_t size = (size_t)(rand_r(&seed) % 100) * PAGE;
        size = MIN_OF(size, MEMORY_SIZE - at);
        for (size_t i = 0; i < size; i += 16)
            expected[at + i] = (uint8_t)rand_r(&seed);
        assert_true(file_write_at(memory, expected + at, size, (off_t)(PAGE + at), &err));
        assert_true(snapshot_add(&writer, memory, PAGE, at, size, &err));
        at += size + (size_t)(rand_r(&seed) % 50) * PAGE;
    }
    assert_true(snapshot_finish(&writer, &err));
    return file;
}

static void test_what_was_saved_comes_back(void **state)
{
    (void)state;
    autofree uint8_t *expected = must_alloc(MEMORY_SIZE);
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        autoclose int file = save_random(seed, expected);
        autofree uint8_t *restored = must_alloc(MEMORY_SIZE);
        autobuf struct buf devices = {0};
        struct error err;
        assert_true(snapshot_read(file, MEMORY_SIZE, &devices, apply, restored, &err));
        assert_string_equal(buf_text(&devices), "devices");
        assert_int_equal(memcmp(restored, expected, MEMORY_SIZE), 0);
    }
}

static void assert_refused(int file, uint64_t memory_size)
{
    autofree uint8_t *restored = must_alloc(MEMORY_SIZE);
    autobuf struct buf devices = {0};
    struct error err;
    assert_false(snapshot_read(file, memory_size, &devices, apply, restored, &err));
    assert_int_equal(err.kind, ERR_UNUSABLE);
}

static void test_damage_is_refused(void **state)
{
    (void)state;
    autofree uint8_t *expected = must_alloc(MEMORY_SIZE);
    autoclose int file = save_random(1, expected);
    off_t size = lseek(file, 0, SEEK_END);
    struct error err;
    assert_refused(file, MEMORY_SIZE / 2);
    for (off_t at = size - 1; at >= 0; at -= size / ROUNDS) {
        uint8_t byte = 0;
        assert_true(file_read_at(file, &byte, 1, at, &err));
        uint8_t flipped = ~byte;
        assert_true(file_write_at(file, &flipped, 1, at, &err));
        assert_refused(file, MEMORY_SIZE);
        assert_true(file_write_at(file, &byte, 1, at, &err));
    }
    for (off_t at = size - 1; at >= 0; at -= size / ROUNDS) {
        assert_int_equal(ftruncate(file, at), 0);
        assert_refused(file, MEMORY_SIZE);
    }
}

/* Format 1, spelled out, so that a change to the reader cannot strand what users have stored. */
static void test_format_1_is_read(void **state)
{
    (void)state;
    static const char plain[] = "AIRLOCKS\0\0\0\1\0\0\0\0\0\0\0\x10\0\0\0\2hi"
                                "\0\0\0\0\0\0\0\4\0\0\0\3xyz"
                                "\0\0\0\0\0\0\0\0\0\0\0\0";
    uint8_t packed[256];
    size_t size = ZSTD_compress(packed, sizeof(packed), plain, sizeof(plain) - 1, 1);
    autoclose int file = memfd_create("snapshot", 0);
    autobuf struct buf devices = {0};
    char memory[17] = "................";
    struct error err;
    assert_true(file_write_at(file, packed, size, 0, &err));
    assert_true(snapshot_read(file, 16, &devices, apply, memory, &err));
    assert_string_equal(memory, "....xyz.........");
    assert_string_equal(buf_text(&devices), "hi");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_was_saved_comes_back),
        cmocka_unit_test(test_damage_is_refused),
        cmocka_unit_test(test_format_1_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
