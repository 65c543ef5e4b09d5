/* What layers do to a tree, and the forms that they come in. */
#include "tree_rig.h"

#define ZLIB_CONST
#include <locale.h>
#include <zlib.h>
#include <zstd.h>

static void layers_stack_as_the_specification_says(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"a=1 b=2 d/x=3", ".wh.a .wh.d .wh.none no/.wh.such", "b=2"},
        {"a=1", "a=2 .wh.a", "a=2"},
        {"a=1", ".wh.a a=2", "a=2"},
        {"d/old d/e/old", "d/e/new .wh.d", "d/ d/e/ d/e/new"},
        {"d/old d/e/old k", "d/ d/.wh..wh..opq d/e/new", "d/ d/e/ d/e/new k"},
        {"d/old d/e/old k", "d/e/new d/.wh..wh..opq d/", "d/ d/e/ d/e/new k"},
        {"a d/b", "c .wh..wh..opq", "c"},
        {"d/a", "d/.wh. d/.wh.. d/.wh... .wh.d/x", "d/ d/a"},
        /* Types change. */
        {"a=1 d/x l->a", "a/ a/y d=2 l/", "a/ a/y d=2 l/"},
        {"d/x e/x", "d->e d/.wh.x", "d->e e/ e/x"},
        {"e/x l->e", "l/ l/.wh..wh..opq l/y", "e/ e/x l/ l/y"},
        {"e/x l->e", "l/.wh..wh..opq l/.wh.x l/", "e/ e/x l/"},
        {"e/x l->e", "l/y .wh.l", "e/ e/x l/ l/y"},
        {"a=1 l->a", "l=2", "a=1 l=2"},
        /* Names, and links on the way, stay within the tree. */
        {"./a /b //c/./d/../e ../../f", "", "a b c/ c/e f"},
        {"usr/lib/x lib->usr/lib", "lib/y lib/.wh.x", "lib->usr/lib usr/ usr/lib/ usr/lib/y"},
        {"d/up->../../.. d/abs->/e", "d/up/a d/abs/b", "a d/ d/abs->/e d/up->../../.. e/ e/b"},
        /* Hard links. */
        {"a=1 b=>a", "c=>./b", "a=1*3 b=1*3 c=1*3"},
        {"a=1 b=>a c=>a", "a=2", "a=2 b=1*2 c=1*2"},
        {"a=1 b=>a", ".wh.a", "b=1"},
        {"a=1", ".wh.a b=>a", "b=1"},
        {"a=1", "a=2 b=>/../a a=>a", "a=2*2 b=2*2"},
        {"l->x", "m=>l", "l->x*2 m->x*2"},
        {".wh..wh.aufs .wh..wh.orph/ .wh..wh.plnk/ .wh..wh.plnk/1.2=x a=>.wh..wh.plnk/1.2", "",
         "a=x"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start();
        expect_ok(add_words(cases[i][0]) && add_words(cases[i][1]));
        expect_tree(cases[i][2]);
    }
}

static void overlay_whiteouts_hide_and_vanish(void **state)
{
    (void)state;
    start();
    expect_ok(add_words("a b d/x k") && ITEMS({"a", '3'}, {"b=>a"}, {"d", '3'}, {"block", '4'}));
    expect_tree("block k");
}

static void impossible_entries_are_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a=>none", "a: the target of this hard link is missing"},
        {"d/ a=>d", "a: the target of this hard link is a folder"},
        {"f f/x", "f/x: its path leads through something that is not a folder"},
        {"a->b b->a a/x", "a/x: its path leads through more than 40 links"},
        {".=x", "/: the root must be a folder"},
        {"\033[2J->", "?[2J: the link has no target"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start();
        expect_error(add_words(cases[i][0]), ERR_INVALID, cases[i][1]);
    }
    start();
    expect_error(ITEMS({"a", .pax = {"uid=4294967295"}}), ERR_INVALID, "owner");
    start();
    expect_error(ITEMS({"a", '3', .major = 4096}), ERR_INVALID, "device");
    start();
    expect_error(ITEMS({"pax=9999 path=b\n", 'x'}, {"a"}), ERR_INVALID, "tar");
    start();
    expect_error(ITEMS({"a=12", .pax = {"GNU.sparse.size=9", "GNU.sparse.map=5,1,2,1"}}),
                 ERR_INVALID, "sparse");
    start();
    expect_error(add_bytes(BYTES("<html>")), ERR_INVALID, "not a tar");
}

static void names_keep_their_bytes_in_any_locale(void **state)
{
    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    autofree char *name = repeated("n", 255);
    autofree char *gnu_name = must_format("././@LongLink=g%s", name + 1);
    autofree char *wanted = must_format("e\xcc\x81 g%s %s \xfe \xff->\xfd", name + 1, name);
    start();
    expect_ok(ITEMS({name}, {gnu_name, 'L'}, {"cut"}, {"\xfe"}, {"x", .pax = {"path=e\xcc\x81"}},
                    {"y->z", .pax = {"path=\xff", "linkpath=\xfd"}}));
    expect_tree(wanted);
    assert_non_null(setlocale(LC_CTYPE, "C"));
}

static void add_gzip(struct buf *out, struct slice plain)
{
    z_stream gzip = {.next_in = plain.data, .avail_in = (uInt)plain.size};
    assert_int_equal(deflateInit2(&gzip, 1, Z_DEFLATED, MAX_WBITS + 16, 8, 0), Z_OK);
    gzip.avail_out = (uInt)deflateBound(&gzip, plain.size);
    gzip.next_out = buf_reserve(out, gzip.avail_out);
    assert_int_equal(deflate(&gzip, Z_FINISH), Z_STREAM_END);
    buf_commit(out, gzip.total_out);
    deflateEnd(&gzip);
}

static void add_zstd(struct buf *out, struct slice plain)
{
    size_t room = ZSTD_compressBound(plain.size);
    buf_append(out, "\x5e\x2a\x4d\x18\x02\0\0\0hi", 10); /* a frame to skip */
    buf_commit(out, ZSTD_compress(buf_reserve(out, room), room, plain.data, plain.size, 1));
}

static void (*const compressors[])(struct buf *, struct slice) = {add_gzip, add_zstd};

static void every_form_has_the_digest_of_the_plain_tar(void **state)
{
    (void)state;
    autofree char *big = repeated("0123456789", 70000);
    autobuf struct buf tar = {0};
    tar_add(&tar, (struct item){"big", .contents = text_slice(big)});
    tar_zeros(&tar, MIB);
    char digest[DIGEST_SIZE];
    digest_bytes(digest, buf_slice(&tar));
    autofree char *wanted = must_format("big=%s", big);
    for (size_t i = 0; i <= COUNT_OF(compressors); i++) {
        autobuf struct buf layer = {0};
        if (i < COUNT_OF(compressors)) {
            compressors[i](&layer, (struct slice){tar.data, 700});
            compressors[i](&layer, (struct slice){tar.data, 0});
            compressors[i](&layer, (struct slice){tar.data + 700, tar.size - 700});
        } else {
            buf_append(&layer, tar.data, tar.size);
        }
        start();
        expect_ok(add_bytes(buf_slice(&layer)));
        assert_string_equal(diff_id, digest);
        expect_tree(wanted);

        autoclose int packed = file_with(buf_slice(&layer));
        struct extent from = {packed, 0, layer.size};
        bool was_compressed = false;
        expect_ok(extent_decompress(from, new_image(), tar.size, (struct tree_pulse){0},
                                    &was_compressed, &err) &&
                  digest_file(diff_id, image, &err));
        assert_int_equal(was_compressed, i < COUNT_OF(compressors));
        if (!was_compressed)
            continue;
        assert_string_equal(diff_id, digest);
        expect_error(extent_decompress(from, new_image(), tar.size - 1, (struct tree_pulse){0},
                                       &was_compressed, &err),
                     ERR_LIMIT, "unpacks to more");
    }
}

static void empty_layers_change_nothing(void **state)
{
    (void)state;
    static const uint8_t zeros[2 * TAR_BLOCK];
    autobuf struct buf packed = {0};
    add_gzip(&packed, (struct slice){zeros, 0});
    tar_zeros(&packed, 100);
    start();
    expect_ok(add_bytes((struct slice){0}) && add_bytes(buf_slice(&packed)) &&
              add_bytes((struct slice){zeros, sizeof(zeros)}));
    expect_tree("");
}

static void a_cut_or_damaged_stream_is_an_error(void **state)
{
    (void)state;
    autobuf struct buf tar = {0};
    tar_add_words(&tar, "a=12345");
    for (size_t size = 1; size < TAR_BLOCK + 5; size += size < 500 ? 100 : 1) {
        start();
        expect_error(add_bytes((struct slice){tar.data, size}), ERR_INVALID, "tar");
    }
    start();
    expect_ok(add_bytes((struct slice){tar.data, TAR_BLOCK + 5}));
    expect_tree("a=12345");

    tar_zeros(&tar, 2 * TAR_BLOCK);
    for (size_t i = 0; i < COUNT_OF(compressors); i++) {
        autobuf struct buf layer = {0};
        compressors[i](&layer, buf_slice(&tar));
        for (size_t size = 11; size < layer.size; size++) {
            start();
            expect_error(add_bytes((struct slice){layer.data, size}), ERR_INVALID, "truncated");
        }
        buf_append_text(&layer, "garbage");
        start();
        expect_error(add_bytes(buf_slice(&layer)), ERR_INVALID, "stream");
    }
}

static void totals_count_holes_and_deleted_files(void **state)
{
    (void)state;
    const struct item hole = {"a=x", .pax = {"GNU.sparse.size=600000", "GNU.sparse.map=0,1"}};
    const struct tree_limits limits = {MIB, 5};
    start_with(limits, (struct tree_pulse){0});
    expect_ok(ITEMS(hole) && add_words(".wh.a"));
    expect_error(ITEMS(hole), ERR_LIMIT, "a: the image unpacks to more than the limit of 1 MiB");

    autobuf struct buf zeros = {0};
    tar_zeros(&zeros, MIB + 1);
    start_with(limits, (struct tree_pulse){0});
    expect_error(add_bytes(buf_slice(&zeros)), ERR_LIMIT, "1 MiB");

    start_with(limits, (struct tree_pulse){0});
    expect_ok(add_words("a/b/c .wh.a d"));
    expect_error(add_words("e"), ERR_LIMIT, "limit of 5 entries");
}

static void expect_limit(const char *before, const char *part, size_t count, const char *after,
                         const char *words)
{
    autofree char *middle = repeated(part, count);
    autofree char *layer = must_format("%s%s%s", before, middle, after);
    start();
    expect_error(add_words(layer), ERR_LIMIT, words);
}

static void each_length_has_a_limit(void **state)
{
    (void)state;
    expect_limit("", "n", 256, "", "longer than 255");
    expect_limit("", "n", 256, "/x", "longer than 255");
    expect_limit("", "0123456/", 512, "x", "longer than 4095");
    expect_limit("l->", "t", 4096, "", "longer than 4095");
    expect_limit("", "d/", 1025, "", "more than 1024 deep");
    expect_limit("l->", "./", 2000, " l/l/l/x", "more than 4096 names");

    autofree char *deepest = repeated("d/", 1024);
    start();
    expect_ok(add_words(deepest));
    write_image();
    expect_round_trip();

    autofree char *filler = repeated("0123456789", 100 * 1000);
    autobuf struct buf tar = {0};
    for (int i = 0; i < 10; i++)
        tar_add(&tar, (struct item){"long", 'L', .contents = text_slice(filler)});
    tar_add_words(&tar, "a");
    start();
    assert_false(add_bytes(buf_slice(&tar)));
    /* Later versions of libarchive refuse the second long name by themselves. */
    assert_true(strstr(err.text, "header") || strstr(err.text, "tar"));
}

static bool beat(void *context, struct error *error)
{
    return --*(int *)context > 0 || fail(error, ERR_CANCELED, "given up");
}

static void the_pulse_can_end_the_work(void **state)
{
    (void)state;
    autofree char *big = repeated("0123456789", 1000 * 1000);
    const struct item item = {"big", .contents = text_slice(big)};
    int beats_left = 1;
    start_with(ROOMY, (struct tree_pulse){beat, &beats_left});
    expect_error(ITEMS(item), ERR_CANCELED, "given up");

    beats_left = 100;
    start_with(ROOMY, (struct tree_pulse){beat, &beats_left});
    expect_ok(ITEMS(item));
    beats_left = 1;
    expect_error(tree_write_ext4(tree, new_image(), &err), ERR_CANCELED, "given up");
    autonames struct names all = {0};
    names_add(&all, "/");
    expect_error(tree_write_selection(tree, &all, new_image(), &err), ERR_CANCELED, "given up");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_stack_as_the_specification_says),
        cmocka_unit_test(overlay_whiteouts_hide_and_vanish),
        cmocka_unit_test(impossible_entries_are_refused_by_name),
        cmocka_unit_test(names_keep_their_bytes_in_any_locale),
        cmocka_unit_test(every_form_has_the_digest_of_the_plain_tar),
        cmocka_unit_test(empty_layers_change_nothing),
        cmocka_unit_test(a_cut_or_damaged_stream_is_an_error),
        cmocka_unit_test(totals_count_holes_and_deleted_files),
        cmocka_unit_test(each_length_has_a_limit),
        cmocka_unit_test(the_pulse_can_end_the_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
