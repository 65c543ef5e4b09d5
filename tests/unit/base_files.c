#include "unit.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

#include <sys/stat.h>

static char path[64];
static int folder = -1;
static struct error err;

static int make_folder(void **state)
{
    (void)state;
    text_copy(path, sizeof(path), "/tmp/airlock-unit-XXXXXX");
    return mkdtemp(path) && file_open(AT_FDCWD, path, O_DIRECTORY, &folder, &err) ? 0 : -1;
}

static int remove_folder(void **state)
{
    (void)state;
    fd_drop(&folder);
    return file_remove_tree(AT_FDCWD, path, &err) ? 0 : -1;
}

static void put(const char *name, const char *text)
{
    assert_true(file_replace(folder, name, text_slice(text), 0640, &err));
}

static void assert_holds(const char *name, const char *text)
{
    autobuf struct buf contents = {0};
    assert_true(file_read(folder, name, strlen(text), &contents, &err));
    assert_string_equal(buf_text(&contents), text);
}

static void replacing_sets_the_mode_and_leaves_no_draft(void **state)
{
    (void)state;
    mode_t mask = umask(077);
    put("file", "the first text");
    put("file", "second");
    umask(mask);
    assert_holds("file", "second");
    struct stat status;
    assert_int_equal(fstatat(folder, "file", &status, 0), 0);
    assert_int_equal(status.st_mode, S_IFREG | 0640);

    assert_int_equal(mkdirat(folder, "taken", 0700), 0);
    assert_false(file_replace(folder, "taken", text_slice("x"), 0600, &err));
    autonames struct names names = {0};
    assert_true(folder_list(folder, &names, &err));
    assert_int_equal(names.count, 2);
    assert_true(names_have(&names, "file") && names_have(&names, "taken"));
}

static void reading_is_bounded_and_names_the_file(void **state)
{
    (void)state;
    autobuf struct buf contents = {0};
    assert_false(file_read(AT_FDCWD, "/dev/zero", MIB, &contents, &err));
    assert_int_equal(err.kind, ERR_LIMIT);
    assert_false(file_read(folder, "absent", MIB, &contents, &err));
    assert_int_equal(err.sys, ENOENT);
    assert_non_null(strstr(err.text, "absent"));
}

static void links_are_never_followed(void **state)
{
    (void)state;
    autofree char *deep = must_format("%s/tree/a/b/", path);
    assert_true(folder_make_all(deep, 0700, &err));
    assert_int_equal(mkdirat(folder, "kept", 0700), 0);
    put("kept/file", "precious");
    assert_int_equal(symlinkat("../../kept", folder, "tree/a/link"), 0);
    assert_int_equal(symlinkat("kept/file", folder, "other.new"), 0);

    put("other", "something else");
    autoclose int opened = -1;
    assert_false(folder_open(folder, "tree/a/link", 0700, &opened, &err));
    assert_true(file_remove_tree(folder, "tree", &err));
    assert_false(file_exists(folder, "tree"));
    assert_true(file_remove_tree(folder, "tree", &err));
    assert_holds("kept/file", "precious");
}

static void a_copy_keeps_data_and_holes(void **state)
{
    (void)state;
    autoclose int from = -1;
    autoclose int to = -1;
    assert_true(file_create(folder, "from", 0600, &from, &err));
    assert_true(file_create(folder, "to", 0600, &to, &err));
    assert_true(file_write_at(from, "one", 3, 2 * MIB - 1, &err));
    assert_true(file_write_at(from, "two", 3, 9 * MIB, &err));
    assert_int_equal(ftruncate(from, 16 * MIB), 0);
    assert_true(file_copy(from, to, &err));

    char original[DIGEST_SIZE];
    char copied[DIGEST_SIZE];
    autobuf struct buf contents = {0};
    assert_true(file_read(folder, "from", 16 * MIB, &contents, &err));
    digest_bytes(original, buf_slice(&contents));
    assert_true(digest_file(copied, to, &err));
    assert_string_equal(copied, original);
    struct stat status;
    assert_int_equal(fstat(to, &status), 0);
    assert_true((size_t)status.st_blocks * 512 < 8 * MIB);

    char tail[2];
    assert_false(file_read_at(to, tail, sizeof(tail), 16 * MIB - 1, &err));
}

static void stored_json_must_have_a_known_format(void **state)
{
    (void)state;
    json_auto_t *written = json_pack("{si ss}", "format", 2, "name", "é");
    json_auto_t *loaded = NULL;
    assert_true(json_write_file(folder, "record", written, &err));
    assert_false(json_read_file(folder, "record", 1, &loaded, &err));
    assert_int_equal(err.kind, ERR_PRECONDITION);
    const char *damaged[] = {"", "{\"format\":1", "{}", "[1]", "{\"format\":\"1\"}"};
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        put("damaged", damaged[i]);
        assert_false(json_read_file(folder, "damaged", 1, &loaded, &err));
        assert_int_equal(err.kind, ERR_INVALID);
    }
    assert_true(json_read_file(folder, "record", 2, &loaded, &err));
    assert_true(json_equal(loaded, written));
}

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_FOLDER(replacing_sets_the_mode_and_leaves_no_draft),
        IN_A_FOLDER(reading_is_bounded_and_names_the_file),
        IN_A_FOLDER(links_are_never_followed),
        IN_A_FOLDER(a_copy_keeps_data_and_holes),
        IN_A_FOLDER(stored_json_must_have_a_known_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
