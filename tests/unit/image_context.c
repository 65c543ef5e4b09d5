/* .dockerignore, and what a COPY takes from a folder. */
#include "quoted_json.h"

#include "image/dockerfile/context.h"
#include "image/dockerfile/dockerfile.h"
#include "image/dockerfile/ignore.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

static struct error err;
static char top[] = "/tmp/airlock-context-XXXXXX";
static char warning[ERROR_TEXT_SIZE];

static void patterns_match_as_dockers_do(void **state)
{
    (void)state;
    /* The file, what it leaves out, and what it keeps. */
    static const char *const cases[][3] = {
        {"*.md", "a.md .md a.md/b", "d/a.md a.mdx"},
        {"/a/../b/./c/\n", "b/c b/c/d", "b a/b/c b/cd"},
        {"*/t?mp*", "a/temp a/t\xc3\xa9mp.x/y", "temp a/b/temp a/t/mp"},
        {"**/x", "x a/x a/b/x/c", "ax a/bx"},
        {"a/**/x", "a/x a/b/c/x", "x ax a/bx"},
        {"a/**", "a/b a/b/c", "a ab"},
        {"**.go", "a.go a/b.go", "a.got"},
        {"[a-c\\]][^0-9]", "ax ]x", "dx a1 a"},
        {"\\*\n\\!a", "* !a", "a"},
        {"*.md\n!README*.md\nREADME-secret.md", "a.md README-secret.md", "README.md"},
        {"*\n! src\nsrc/gen", "a .git/x src/gen/y", "src src/a"},
        {"\xef\xbb\xbf"
         "a\r\n# b\r\n\r\n  c \t\r\n #d\r\n.\r\n../e",
         "a c #d", "b e"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autonames struct names rules = {0};
        assert_true(ignore_parse(text_slice(cases[i][0]), "ignore", &rules, &err));
        for (int column = 1; column <= 2; column++) {
            autofree char *paths = must_strdup(cases[i][column]);
            for (char *rest = paths, *path; (path = strsep(&rest, " "));)
                if (ignore_excludes(&rules, path) != (column == 1))
                    assert_string_equal(path, "a path that is judged rightly");
        }
    }
}

static void a_malformed_pattern_is_an_error_with_its_line(void **state)
{
    (void)state;
    static const char *const cases[] = {"a\n!", "a\n[b", "a\nb\\", "a\n[]", "a\n[b-]"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autonames struct names rules = {0};
        assert_false(ignore_parse(text_slice(cases[i]), "ignore", &rules, &err));
        assert_true(text_starts(err.text, "ignore:2: "));
    }
}

static void put(const char *path, const char *contents)
{
    autoclose int fd = -1;
    assert_true(file_create(AT_FDCWD, path, 0644, &fd, &err) &&
                file_write_at(fd, contents, strlen(contents), 0, &err));
}

static void put_archive(const char *path, int (*add_filter)(struct archive *))
{
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, "inner");
    archive_entry_set_mode(entry, AE_IFDIR | 0700);
    assert_int_equal(add_filter(archive), ARCHIVE_OK);
    assert_int_equal(archive_write_set_format_ustar(archive), ARCHIVE_OK);
    assert_int_equal(archive_write_open_filename(archive, path), ARCHIVE_OK);
    assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
    archive_entry_free(entry);
    archive_write_free(archive);
}

static int set_up(void **state)
{
    (void)state;
    assert_true(mkdtemp(top) && chdir(top) == 0);
    put("outside", "secret");
    assert_true(folder_make_all("in/src/gen", 0755, &err) &&
                folder_make_all("in/tars", 0755, &err));
    assert_int_equal(chdir("in"), 0);
    put("a.txt", "a");
    put("[id].js", "id");
    put("src/m.py", "x = 1");
    put("src/gen/keep", "k");
    put("src/gen/drop", "d");
    put("tars/plain.tar.gz", "only named so");
    put_archive("tars/a", archive_write_add_filter_gzip);
    put_archive("tars/b", archive_write_add_filter_none);
    put_archive("tars/c", archive_write_add_filter_bzip2);
    put_archive("tars/x", archive_write_add_filter_xz);
    put_archive("tars/z", archive_write_add_filter_zstd);
    autofree char *outside = must_format("%s/outside", top);
    return symlink("/a.txt", "src/rooted") || symlink("src/gen", "folder") ||
           symlink("../outside", "up") || symlink(outside, "away") || symlink("..", "parent") ||
           symlink("loop", "loop") || mkfifo("src/pipe", 0600);
}

static int tear_down(void **state)
{
    (void)state;
    return !file_remove_tree(AT_FDCWD, top, &err);
}

static void note_warning(const char *text)
{
    text_copy(warning, sizeof(warning), text);
}

static bool gather(const char *instruction, const char *ignored, struct context *context,
                   json_t *steps)
{
    autofree char *text = must_format("FROM scratch\n%s", instruction);
    autodockerfile struct dockerfile dockerfile = {0};
    *context = (struct context){open(".", O_RDONLY), .dockerfile_name = "D", .warn = note_warning};
    assert_true(
        dockerfile_parse(text_slice(text), &(struct dockerfile_options){"D"}, &dockerfile, &err) &&
        ignore_parse(text_slice(ignored), "ignore", &context->ignored, &err));
    return context_gather(context, dockerfile.steps, steps, &err);
}

static bool collect(void *tar, struct slice bytes, struct error *unused)
{
    (void)unused;
    buf_append(tar, bytes.data, bytes.size);
    return true;
}

/* Returns the time of the last entry. */
static void list_tar(const struct buf *tar, struct buf *out)
{
    struct archive *archive = archive_read_new();
    struct archive_entry *entry = NULL;
    archive_read_support_format_tar(archive);
    assert_int_equal(archive_read_open_memory(archive, tar->data, tar->size), ARCHIVE_OK);
    while (archive_read_next_header(archive, &entry) == ARCHIVE_OK) {
        assert_int_equal(archive_entry_uid(entry), 0);
        buf_printf(out, " %s%s", archive_entry_pathname(entry),
                   archive_entry_symlink(entry) ? "@" : "");
    }
    archive_read_free(archive);
}

static void each_step_gets_just_what_it_names(void **state)
{
    (void)state;
    /* The instruction, the patterns to ignore, and each step as [sources dest] and its entries. */
    static const char *const cases[][3] = {
        {"COPY ./src/ /d", "",
         "[src /d] src/ src/gen/ src/gen/drop src/gen/keep src/m.py src/rooted@"},
        {"COPY . /d", "*\n!a.txt\n!**/keep", "[. /d] a.txt src/ src/gen/ src/gen/keep"},
        {"COPY . /d", "*", "[. /d]"},
        {"COPY ../a.txt /**.txt none* /d", "", "[a.txt *.txt /d/] a.txt"},
        {"COPY [id].js */m.p? /d/", "", "[[id].js */m.p? /d/] [id].js src/m.py"},
        {"COPY src/rooted folder /d/", "src/gen/drop",
         "[src/rooted folder /d/] folder/ folder/keep src/rooted"},
        {"COPY u? a?ay /d/", "", "[u? a?ay /d/] away@ up@"},
        {"COPY tars/a /d", "", "[tars/a /d] tars/a"},
        {"ADD a.txt tars/* /d", "",
         "[a.txt /d/] a.txt[. /d/] inner/[. /d/] inner/[. /d/] inner/[tars/* /d/] "
         "tars/plain.tar.gz[. /d/] inner/[. /d/] inner/"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autocontext struct context context = {-1};
        json_auto_t *steps = json_array();
        autobuf struct buf seen = {0};
        assert_true(gather(cases[i][0], cases[i][1], &context, steps));
        assert_int_equal(json_array_size(steps), 1 + context.parcel_count);
        for (size_t j = 0; j < context.parcel_count; j++) {
            const struct parcel *parcel = &context.parcel[j];
            const json_t *sources = json_object_get(parcel->step, "sources");
            autobuf struct buf tar = {0};
            buf_append_text(&seen, "[");
            for (size_t k = 0; k < json_array_size(sources); k++)
                buf_printf(&seen, "%s ", json_string_value(json_array_get(sources, k)));
            buf_printf(&seen, "%s]", json_text_at(parcel->step, "dest"));
            assert_true(parcel_write(&context, parcel, (struct byte_sink){collect, &tar}, &err));
            list_tar(&tar, &seen);
            assert_int_equal(json_is_true(json_object_get(parcel->step, "keep_owners")),
                             parcel->archive_path != NULL);
            assert_int_equal(json_is_true(json_object_get(parcel->step, "touch")),
                             !parcel->archive_path);
        }
        assert_string_equal(buf_text(&seen), cases[i][2]);
    }
    assert_string_equal(warning, "D:2: none* matches nothing in the context");
}

static void a_source_that_is_missing_ignored_or_outside_is_an_error(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"none", "none is not in the context"},
        {"a.txt/x", "a.txt/x is not in the context"},
        {"a.txt", "a.txt is left out by .dockerignore"},
        {"src/rooted", "src/rooted is left out by .dockerignore"},
        {"../outside", "../outside is not in the context, and nothing outside it can be copied"},
        {"up", "up is not in the context"},
        {"away", "away is not in the context"},
        {"parent/outside", "parent/outside is not in the context"},
        {"loop", "cannot read loop: Too many levels of symbolic links"},
        {"src/pipe", "src/pipe is a device, a pipe or a socket"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autocontext struct context context = {-1};
        json_auto_t *steps = json_array();
        autofree char *instruction = must_format("COPY %s /d", cases[i][0]);
        autofree char *expected = must_format("D:2: %s", cases[i][1]);
        assert_false(gather(instruction, "a.txt", &context, steps));
        assert_string_equal(err.text, expected);
    }
}

static void pack(const char *instruction, struct buf *tar)
{
    autocontext struct context context = {-1};
    json_auto_t *steps = json_array();
    autobuf struct buf names = {0};
    assert_true(gather(instruction, "", &context, steps) &&
                parcel_write(&context, context.parcel, (struct byte_sink){collect, tar}, &err));
    list_tar(tar, &names);
}

static void a_touch_changes_nothing(void **state)
{
    (void)state;
    autobuf struct buf first = {0}, touched = {0};
    pack("COPY a.txt src/m.py /d/", &first);
    const struct timespec times[] = {{1}, {1}};
    assert_false(utimensat(AT_FDCWD, "a.txt", times, 0) ||
                 utimensat(AT_FDCWD, "src/m.py", times, 0));
    pack("COPY a.txt src/m.py /d/", &touched);
    assert_int_equal(first.size, touched.size);
    assert_memory_equal(first.data, touched.data, first.size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_dockers_do),
        cmocka_unit_test(a_malformed_pattern_is_an_error_with_its_line),
        cmocka_unit_test(each_step_gets_just_what_it_names),
        cmocka_unit_test(a_source_that_is_missing_ignored_or_outside_is_an_error),
        cmocka_unit_test(a_touch_changes_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
