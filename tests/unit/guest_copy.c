/* COPY's rules. Each test has the folders "in", which it archives, and "out". */
#include "unit.h"

#include "base/text.h"
#include "guest/build_copy.h"

#define TOP_PATTERN "/tmp/airlock-copy-XXXXXX"
#define CONTEXT                                                                                    \
    "mkdir -p in/dir/sub in/other out; cd in; echo a >a.txt; echo b >b.txt; echo h >.hidden; "     \
    "echo x >dir/x; echo y >dir/sub/y.py; echo other >other/x; echo id >'[id].js'"

static char top[sizeof(TOP_PATTERN)];
static struct buf stream;
static struct placing placing;
static struct error err;
static int rounds;

static void shell(const char *script)
{
    if (system(script) != 0) /* NOLINT(cert-env33-c) */
        assert_string_equal(script, "a script that succeeds");
}

static void archive(const char *arguments)
{
    autofree char *script = must_format("tar -C in --sort=name -cf in.tar %s", arguments);
    shell(script);
    assert_true(file_read(AT_FDCWD, "in.tar", MIB, &stream, &err));
}

static int set_up(void **state)
{
    (void)state;
    text_copy(top, sizeof(top), TOP_PATTERN);
    placing = (struct placing){{getuid(), getgid()}};
    umask(022);
    if (!mkdtemp(top) || chdir(top) < 0)
        return 1;
    shell(CONTEXT);
    archive(".");
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    buf_free(&stream);
    return chdir("/") < 0 || !file_remove_tree(AT_FDCWD, top, &err);
}

static bool rewind_stream(void *rest, struct error *unused)
{
    (void)unused;
    rounds++;
    *(struct slice *)rest = buf_slice(&stream);
    return true;
}

static bool read_stream(void *rest, struct slice *out, struct error *unused)
{
    (void)unused;
    *out = *(struct slice *)rest;
    *(struct slice *)rest = (struct slice){0};
    return true;
}

/* `sources` are parted by spaces; with NULL, the stream is the file "name". */
static bool copy(const char *sources, const char *dest)
{
    autofree char *path = must_format("%s/out/%s", top, dest);
    struct slice rest;
    const struct copying copying = {path, placing, rewind_stream, read_stream, &rest};
    rounds = 0;
    if (!sources)
        return copy_one_file(&copying, "name", &err);
    autonames struct names patterns = {0};
    autofree char *words = must_strdup(sources);
    for (char *left = words; left;)
        names_add(&patterns, strsep(&left, " "));
    return copy_from_archive(&copying, &patterns, &err);
}

static void expect_output(const char *command, const char *expected)
{
    autofree char *script = must_format("(cd out; %s) | xargs >found", command);
    shell(script);
    autobuf struct buf found = {0};
    assert_true(file_read(AT_FDCWD, "found", MIB, &found, &err));
    found.data[found.size - 1] = 0;
    assert_string_equal(buf_text(&found), expected);
}

static void expect_files(const char *sources, const char *dest, const char *expected)
{
    shell("rm -r out; mkdir out");
    if (!copy(sources, dest))
        assert_string_equal(err.text, expected);
    expect_output("find . ! -type d -printf '%P\\n' | LC_ALL=C sort", expected);
}

static void expect_refusal(const char *sources, const char *dest, enum error_kind kind,
                           const char *text)
{
    assert_false(copy(sources, dest));
    assert_int_equal(err.kind, kind);
    if (!strstr(err.text, text))
        assert_string_equal(err.text, text);
}

static void sources_land_where_docker_puts_them(void **state)
{
    (void)state;
    expect_files("a.txt", "new/name", "new/name");
    expect_files("./a.txt", "new/", "new/a.txt");
    expect_files("/a.txt", "new/.", "new/a.txt");
    expect_files("../a.txt", "../out", "a.txt");
    expect_files("dir", "new", "new/sub/y.py new/x");
    expect_files("dir/", "new/", "new/sub/y.py new/x");
    expect_files("*.txt", "", "a.txt b.txt");
    expect_files("[a].t?t .h*", "", ".hidden a.txt");
    expect_files("dir/*", "", "x y.py");
    expect_files("[id].js", "", "[id].js");
    expect_files("{a,b}.txt", "", "a.txt b.txt");
    expect_files("a.txt yarn.lock*", "", "a.txt");
    expect_files(".", "", ".hidden [id].js a.txt b.txt dir/sub/y.py dir/x other/x");
    expect_files(NULL, "new/", "new/name");
    expect_files(NULL, "new", "new");
}

static void archives_may_be_gzipped_empty_or_lack_folders(void **state)
{
    (void)state;
    archive("-z dir/sub/y.py");
    expect_files("dir", "new", "new/sub/y.py");
    expect_files("dir/**/*.py", "new", "new/sub/y.py");
    expect_files("**/*.py", "new", "new/dir/sub/y.py");
    archive("-T /dev/null");
    expect_files(".", "new", "");
    expect_output("ls", "new");
}

static void a_given_time_replaces_those_of_files_and_folders(void **state)
{
    (void)state;
    placing.modified = (struct timespec){1234567890};
    assert_true(copy("dir", "new"));
    expect_output("stat -c %Y new/x new/sub new/sub/y.py", "1234567890 1234567890 1234567890");
}

static void a_later_source_wins_and_one_file_may_go_twice(void **state)
{
    (void)state;
    assert_true(copy("other dir", "one/") && copy("dir other", "two/"));
    expect_output("cat one/x two/x", "x other");
    assert_true(copy("dir dir/sub/y.py", "three/"));
    expect_output("cat three/y.py three/sub/y.py; stat -c %h three/y.py", "y y 1");
}

static void hard_links_hold_even_if_the_first_name_is_not_copied(void **state)
{
    (void)state;
    shell("cd in; ln a.txt dir/l1; ln a.txt dir/l2");
    archive(".");
    assert_true(copy(".", "all"));
    assert_int_equal(rounds, 1);
    expect_output("stat -c %h all/a.txt", "3");
    assert_true(copy("dir", "part"));
    assert_int_equal(rounds, 2);
    expect_output("cat part/l1 part/l2; stat -c %h part/l1", "a a 2");
}

static void modes_and_times_are_kept_but_not_given_to_the_destination(void **state)
{
    (void)state;
    shell("cd in; chmod 4711 dir/x; chmod 700 dir; chmod 750 dir/sub; ln -s nowhere dir/link; "
          "mkfifo dir/pipe; touch -hd @1000 dir/*; mkdir -p ../out/old/sub; chmod 711 ../out/old");
    archive(".");
    assert_true(copy("dir", "old") && copy("dir", "new/deep"));
    expect_output("stat -c %a old old/sub new new/deep new/deep/x", "711 750 755 755 4711");
    expect_output("stat -c %Y old/*; readlink old/link; stat -c %F old/pipe",
                  "1000 1000 1000 1000 nowhere fifo");
    placing.has_mode = true;
    placing.mode = 0705;
    assert_true(copy("dir", "mode") && copy(NULL, "mode"));
    expect_output("stat -c %a mode mode/sub mode/x mode/name", "755 705 705 705");
}

static void links_are_followed_on_the_way_and_replaced_at_the_end(void **state)
{
    (void)state;
    shell("cd out; mkdir -p usr/sub; ln -s usr lib; ln -s usr/sub sub; ln -s made/later dangling; "
          "echo old >kept; ln kept x; ln -s kept link; ln -s circle circle");
    assert_true(copy("a.txt", "lib") && copy("dir", "") && copy("a.txt", "link") &&
                copy("b.txt", "dangling/"));
    expect_output("cat usr/a.txt usr/sub/y.py x link kept made/later/b.txt; readlink lib sub",
                  "a y x a old b usr usr/sub");
    assert_false(copy("a.txt", "circle/"));
    assert_int_equal(err.sys, ELOOP);
}

static void refusals_name_their_cause(void **state)
{
    (void)state;
    expect_refusal("a.txt missing", "", ERR_NOT_FOUND, "the source missing");
    expect_refusal("*.none", "", ERR_NOT_FOUND, "the source *.none");
    expect_refusal("*.txt", "one", ERR_INVALID, "must be a folder");
    expect_refusal("dir", "one", ERR_INVALID, "a file is in its place");
    shell("mkdir out/x");
    expect_refusal("dir", "", ERR_INVALID, "a folder is in its place");
    archive("-P ../in/a.txt");
    expect_refusal(".", "", ERR_INVALID, "its name has \"..\"");
    archive("a.txt");
    stream.size = 513;
    expect_refusal(".", "", ERR_INVALID, "cannot read the tar archive");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sources_land_where_docker_puts_them),
        TEST(archives_may_be_gzipped_empty_or_lack_folders),
        TEST(a_given_time_replaces_those_of_files_and_folders),
        TEST(a_later_source_wins_and_one_file_may_go_twice),
        TEST(hard_links_hold_even_if_the_first_name_is_not_copied),
        TEST(modes_and_times_are_kept_but_not_given_to_the_destination),
        TEST(links_are_followed_on_the_way_and_replaced_at_the_end),
        TEST(refusals_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
