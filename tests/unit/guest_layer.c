/* Layers of a plain folder, which stands for an overlay with nothing under it. */
#include "unit.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/build_layer.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/socket.h>
#include <sys/un.h>

#define TOP_PATTERN "/tmp/airlock-layer-XXXXXX"

static char top[sizeof(TOP_PATTERN)];
static int outer = -1, view = -1;
static struct buf tar;
static struct error err;

static bool keep_bytes(void *context, struct slice bytes, struct error *unused)
{
    (void)unused;
    buf_append(context, bytes.data, bytes.size);
    return true;
}

static bool take_layer(void)
{
    autoinventory struct inventory before = {0};
    autoinventory struct inventory after = {0};
    autolayer struct layer layer = {view};
    buf_clear(&tar);
    return inventory_load(outer, &before, &err) &&
           inventory_take(view, (struct pulse){0}, &after, &err) &&
           layer_find(&layer, &before, &after, &err) &&
           layer_pack(&layer, keep_bytes, &tar, &err) && inventory_save(&after, outer, &err);
}

static int set_up(void **state)
{
    (void)state;
    text_copy(top, sizeof(top), TOP_PATTERN);
    return !(mkdtemp(top) && file_open(AT_FDCWD, top, O_RDONLY, &outer, &err) &&
             folder_open(outer, "view", 0755, &view, &err) && fchdir(view) == 0 &&
             inventory_save(&(struct inventory){0}, outer, &err));
}

static int tear_down(void **state)
{
    (void)state;
    fd_drop(&view);
    fd_drop(&outer);
    buf_free(&tar);
    return chdir("/") < 0 || !file_remove_tree(AT_FDCWD, top, &err);
}

static void shell(const char *script)
{
    assert_int_equal(system(script), 0); /* NOLINT(cert-env33-c) */
}

/* Each entry is its name, with "=FIRST" for a hard link and ":SIZE" for contents. */
static void expect_layer(const char *expected)
{
    if (!take_layer())
        assert_string_equal(err.text, expected);
    struct archive *archive = archive_read_new();
    archive_read_support_format_tar(archive);
    assert_int_equal(archive_read_open_memory(archive, tar.data, tar.size), ARCHIVE_OK);
    autobuf struct buf found = {0};
    int status = 0;
    for (struct archive_entry *entry = NULL;
         (status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK;) {
        buf_printf(&found, "%s%s", found.size ? " " : "", archive_entry_pathname(entry));
        if (archive_entry_hardlink(entry))
            buf_printf(&found, "=%s", archive_entry_hardlink(entry));
        if (archive_entry_size(entry))
            buf_printf(&found, ":%jd", (intmax_t)archive_entry_size(entry));
    }
    archive_read_free(archive);
    assert_int_equal(status, ARCHIVE_EOF);
    assert_string_equal(buf_text(&found), expected);
}

static void only_changes_come_with_their_folders(void **state)
{
    (void)state;
    shell("mkdir -p a/b a.x; echo 1 >a/b/one; echo 2 >a/b/two; ln -s b a/link; mkfifo pipe");
    expect_layer("a/ a/b/ a/b/one:2 a/b/two:2 a/link a.x/ pipe");
    expect_layer("");
    shell("chmod 600 a/b/two");
    expect_layer("a/ a/b/ a/b/two:2");
}

static void a_change_that_keeps_size_and_time_is_seen_at_once(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++) {
        autoclose int file = open("file", O_WRONLY | O_CREAT, 0644);
        assert_int_equal(write(file, &round, 1), 1);
        assert_int_equal(futimens(file, (const struct timespec[]){{1}, {1}}), 0);
        expect_layer("file:1");
    }
}

static void what_is_gone_gets_one_whiteout(void **state)
{
    (void)state;
    shell("mkdir -p a/b c; touch a/b/file c/file c/kept");
    assert_true(take_layer());
    shell("rm -r a c/file");
    expect_layer(".wh.a c/ c/.wh.file");
    expect_layer("");
}

static void a_replaced_folder_is_opaque_and_whole(void **state)
{
    (void)state;
    shell("mkdir -p a/inner; touch a/old a/inner/kept a/inner/gone was-file");
    assert_true(take_layer());
    shell("mv a b; mkdir a; mv b/inner a; rm -r b a/inner/gone was-file; mkdir was-file");
    expect_layer("a/ a/.wh..wh..opq a/inner/ a/inner/kept was-file/ was-file/.wh..wh..opq");
    shell("rm -r a; touch a");
    expect_layer("a");
}

static void a_file_brings_its_other_names(void **state)
{
    (void)state;
    shell("mkdir a z; echo 1 >a/file; ln a/file z/link");
    expect_layer("a/ a/file:2 z/ z/link=a/file");
    shell("mv a b");
    expect_layer(".wh.a b/ b/file:2 z/ z/link=b/file");
}

static void a_socket_only_hides_what_was_there(void **state)
{
    (void)state;
    shell("touch name");
    assert_true(take_layer());
    assert_int_equal(unlink("name"), 0);
    autoclose int server = socket(AF_UNIX, SOCK_STREAM, 0);
    const struct sockaddr_un address = {AF_UNIX, "name"};
    assert_int_equal(bind(server, (const struct sockaddr *)&address, sizeof(address)), 0);
    expect_layer(".wh.name");
    expect_layer("");
}

static void holes_take_no_room_and_names_are_bytes(void **state)
{
    (void)state;
    shell("truncate -s 20G hole; truncate -s 9G \xff\xfe; echo end >>\xff\xfe; "
          "echo start >caf\xc3\xa9; truncate -s 1G caf\xc3\xa9");
    expect_layer("caf\xc3\xa9:1073741824 hole:21474836480 \xff\xfe:9663676420");
    assert_true(tar.size < MIB);
    assert_non_null(memmem(tar.data, tar.size, "start\n", strlen("start\n")));
    assert_non_null(memmem(tar.data, tar.size, "end\n", strlen("end\n")));
}

static void what_no_layer_can_hold_is_named(void **state)
{
    (void)state;
    shell("mkdir a; touch a/.wh.x");
    assert_false(take_layer());
    assert_non_null(strstr(err.text, "cannot hold /a/.wh.x"));
    shell("rm -r a; mkdir -p $(printf '%0200d/' $(seq 21))");
    assert_false(take_layer());
    assert_int_equal(err.kind, ERR_LIMIT);
    assert_non_null(strstr(err.text, "longer than 4095 bytes"));
    shell("rm -r 0*");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_changes_come_with_their_folders),
        TEST(a_change_that_keeps_size_and_time_is_seen_at_once),
        TEST(what_is_gone_gets_one_whiteout),
        TEST(a_replaced_folder_is_opaque_and_whole),
        TEST(a_file_brings_its_other_names),
        TEST(a_socket_only_hides_what_was_there),
        TEST(holes_take_no_room_and_names_are_bytes),
        TEST(what_no_layer_can_hold_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
