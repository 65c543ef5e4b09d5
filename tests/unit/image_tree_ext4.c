/* What an image keeps of a tree, as e2fsprogs sees it, and what is read back from one. */
#include "tree_rig.h"

enum {
    BLOCK = 4096,
    TOO_MANY_LINKS = 65010,
};

#define CAPABILITY "\x01\0\0\x02\0\x20\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define ACL_START "\x02\0\0\0\x01\0\x07\0\xff\xff\xff\xff\x02\0\x05\0\xd2\x04\0\0"
#define ACL                                                                                        \
    ACL_START "\x04\0\x05\0\xff\xff\xff\xff\x10\0\x05\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff"

static void attributes_are_kept(void **state)
{
    (void)state;
    start();
    expect_ok(ITEMS({"./", .mode = 0750, .pax = {"uid=7"}}, {"tmp/", .pax = {"uid=9"}}, {"tmp/a"},
                    {"id=x", .mode = 06711,
                     .pax = {"uid=4000000000", "gid=70000", "mtime=1700000000.123456789"}},
                    {"old", .pax = {"mtime=-86400"}}, {"late", .pax = {"mtime=4294967301"}},
                    {"never", .pax = {"mtime=99999999999999"}}, {"pipe", '6'},
                    {"null", '3', .major = 1, .minor = 3},
                    {"disk", '4', .major = 259, .minor = 70000}));
    expect_ok(ITEMS({"tmp/", .mode = 01777, .pax = {"mtime=16"}}, {"tmp/b"}, {"implied/x"}));
    write_image();
    static const char *const facts[][2] = {
        {"stat /", "Mode:  0750"},
        {"stat /", "User:     7"},
        {"stat tmp", "Mode:  01777"},
        {"stat tmp", "User:     0"},
        {"stat tmp", "mtime: 0x00000010:00000000"},
        {"stat implied", "Mode:  0755"},
        {"stat id", "Mode:  06711"},
        {"stat id", "mtime: 0x6553f100:1d6f3454"},
        {"stat id", "Group: 70000"},
        {"ls -p", "/106711/-294967296/70000/id/"}, /* it prints the owner as signed */
        {"stat old", "mtime: 0xfffeae80:00000000"},
        {"stat late", "mtime: 0x00000005:00000001"},
        {"stat never", " 2310\n"},
        {"stat pipe", "Type: FIFO"},
        {"stat null", "number: 01:03"},
        {"stat disk", "Type: block special"},
        {"stat disk", "number: 259:70000"},
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        expect_text(debugfs(facts[i][0]), facts[i][1]);
    expect_round_trip();
}

static void extended_attributes_are_kept_or_dropped(void **state)
{
    (void)state;
    autofree char *large = repeated("v", 4000);
    start();
    expect_ok(
        ITEMS({"ping=x", .xattr = "security.capability", .value = BYTES(CAPABILITY)},
              {"acl", .xattr = "system.posix_acl_access", .value = BYTES(ACL)},
              {"shared/", .xattr = "system.posix_acl_default", .value = BYTES(ACL)},
              {"large", .pax = {"SCHILY.xattr.user.a=1", "SCHILY.xattr.user.empty="},
               .xattr = "user.large", .value = text_slice(large)},
              {"link->x", .pax = {"SCHILY.xattr.user.a=1"}, .xattr = "trusted.large",
               .value = text_slice(large)},
              {"d/", .pax = {"SCHILY.xattr.trusted.overlay.opaque=y",
                             "SCHILY.xattr.user.overlay.redirect=/x",
                             "SCHILY.xattr.security.selinux=x", "SCHILY.xattr.com.apple.a=x"}}));
    write_image();
    expect_text(debugfs("ea_list ping"), "security.capability (20) = 01 00 00 02 00 20 00");
    /* In ext4's own form, where only a named user has an id. */
    const char *stored = "(28) = 01 00 00 00 01 00 07 00 02 00 05 00 d2 04 00 00 04 00 05 00";
    expect_text(debugfs("ea_get -r acl system.posix_acl_access"), stored);
    expect_text(debugfs("ea_get -r shared system.posix_acl_default"), stored);
    expect_text(debugfs("ea_get large user.large"), large);
    expect_text(debugfs("ea_list large"), "user.a (1) = \"1\"");
    expect_text(debugfs("ea_list large"), "user.empty (0)");
    expect_text(debugfs("ea_list link"), "trusted.large (4000)");
    assert_null(strstr(debugfs("ea_list link"), "user.a"));
    assert_null(strstr(debugfs("ea_list d"), "Extended attributes"));
    expect_round_trip();
}

static void extended_attributes_that_cannot_be_kept_are_an_error(void **state)
{
    (void)state;
    autofree char *large = repeated("v", 3 * BLOCK);
    start();
    expect_ok(ITEMS({"d/f", .xattr = "user.a", .value = {(uint8_t *)large, BLOCK}}));
    expect_error(tree_write_ext4(tree, new_image(), &err), ERR_LIMIT,
                 "d/f: its extended attributes do not fit");
    start();
    expect_error(ITEMS({"f", .xattr = "user.a", .value = text_slice(large)}), ERR_LIMIT,
                 "f: its extended attributes do not fit");
    start();
    expect_error(ITEMS({"f", .xattr = "system.posix_acl_access", .value = BYTES(ACL_START)}),
                 ERR_INVALID, "not a valid ACL");
}

static void links_of_every_length_are_kept(void **state)
{
    (void)state;
    autofree char *target = repeated("t", 4095);
    autofree char *words = must_format("a->%.59s b->%.60s c->%s", target, target, target);
    start();
    expect_ok(add_words(words));
    expect_tree(words);
    expect_round_trip();
}

static uint64_t image_size(void)
{
    return (uint64_t)lseek(image, 0, SEEK_END);
}

static void a_sparse_file_may_pass_4_gib(void **state)
{
    (void)state;
    start();
    expect_ok(ITEMS({"huge=abcd", .pax = {"GNU.sparse.size=6000000000",
                                          "GNU.sparse.map=1,1,3,1,5368709119,2"}}));
    write_image();
    assert_true(image_size() < MIB);
    expect_text(debugfs("stat huge"), "Size: 6000000000");
    expect_text(shell("for n in 0 1310719 1310720; do"
                      "  block=$(debugfs -R \"bmap huge $n\" $0 2>/dev/null);"
                      "  dd if=$0 bs=4096 skip=$block count=1 status=none | grep -abo '[a-z]';"
                      "done"),
                "1:a\n3:b\n4095:c\n0:d\n");
    expect_round_trip();
}

static void expect_file(struct slice contents)
{
    char digest[DIGEST_SIZE];
    digest_bytes(digest, contents);
    start();
    expect_ok(ITEMS({"before=1"}, {"file", .contents = contents}, {"later=2"}));
    write_image();
    expect_text(shell("debugfs -R 'cat file' $0 2>/dev/null | sha256sum"), digest);
}

static void a_file_of_many_parts_gets_a_deep_map(void **state)
{
    (void)state;
    size_t size = 3000 * BLOCK + 7;
    autofree uint8_t *contents = must_alloc(size);
    for (size_t at = 5; at < size; at += 2 * BLOCK)
        contents[at] = (uint8_t)(at / BLOCK | 1);
    expect_file((struct slice){contents, size});
    expect_text(debugfs("ex -n file"), " 1/ 2 ");
    expect_round_trip();
}

static void a_file_may_span_block_groups(void **state)
{
    (void)state;
    size_t size = 130 * MIB;
    autofree uint8_t *contents = must_alloc(size);
    for (size_t at = 0; at < size; at += BLOCK)
        memcpy(contents + at, &(size_t){at + 1}, sizeof(size_t));
    expect_file((struct slice){contents, size});
    assert_true(image_size() < size + MIB / 4);
}

static void add_many(const char *first, const char *format, int count)
{
    autobuf struct buf tar = {0};
    tar_add_words(&tar, first);
    for (int i = 0; i < count; i++) {
        autofree char *what = must_format(format, i);
        tar_add(&tar, (struct item){what});
    }
    expect_ok(add_bytes(buf_slice(&tar)));
}

static void big_folders_have_an_index(void **state)
{
    (void)state;
    start();
    add_many("", "one/\xe9%d", 400);
    add_many("", "two/%0250d", 9000);
    write_image();
    expect_text(shell("debugfs -R 'htree one' $0 | grep Indirect"), "Indirect levels: 0");
    expect_text(shell("debugfs -R 'htree two' $0 | grep Indirect"), "Indirect levels: 1");
    expect_round_trip();
}

static void more_links_than_ext4_counts(void **state)
{
    (void)state;
    start();
    add_many("a=shared", "links/%05d=>a", TOO_MANY_LINKS);
    add_many("", "folders/%d/", TOO_MANY_LINKS);
    write_image();
    expect_text(debugfs("stat a"), "Links: 65000 ");
    expect_text(debugfs("stat links/65009"), "Links: 11 ");
    expect_text(debugfs("cat links/65009"), "shared");
    expect_text(debugfs("stat folders"), "Links: 1 ");
}

static void empty_files_get_enough_inodes(void **state)
{
    (void)state;
    static const int counts[] = {5, 6, 800, 32758};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        start();
        add_many("", "%d", counts[i]);
        write_image();
        assert_true(image_size() <= MIB / 4 + (size_t)counts[i] * 320);
    }
}

static void an_images_own_lost_and_found_is_kept(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"lost+found/", ""},
        {".wh.lost+found", ""},
        {"lost+found/a=1", "lost+found/a=1"},
        {"lost+found=1", "lost+found/lost+found=1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start();
        write_image();
        start_from_image();
        expect_ok(add_words(cases[i][0]));
        expect_tree(cases[i][1]);
        expect_round_trip();
    }
}

static void the_image_depends_on_the_tree_alone(void **state)
{
    (void)state;
    char first[DIGEST_SIZE];
    start();
    expect_ok(add_words("a=1 d/b=2 d/c=>a"));
    write_image();
    expect_ok(digest_file(first, image, &err));

    start();
    expect_ok(add_words("secret=password d/c=1 a=password"));
    write_image();
    start_from_image();
    expect_ok(add_words("d/b=2 a=>d/c .wh.secret"));
    write_image();
    expect_ok(digest_file(diff_id, image, &err));
    assert_string_equal(diff_id, first);
}

/* The image is then on another filesystem than the new one, where the kernel will not copy. */
static void what_mke2fs_made_is_read(void **state)
{
    (void)state;
    char path[] = "/var/tmp/airlock-tree-XXXXXX";
    fd_drop(&image);
    image = mkstemp(path);
    assert_int_equal(unlink(path), 0);
    text_format(image_path, sizeof(image_path), "/proc/self/fd/%d", image);
    shell("top=$(mktemp -d); trap 'rm -r $top' EXIT; cd $top; mkdir d; printf 1 >d/a; ln d/a b;"
          "ln -s d/a l; mkfifo p; mke2fs -qF -t ext4 -b 4096 -O ^has_journal -d . $0 1M;"
          "printf 'ea_set b user.k v\\nea_set d trusted.overlay.opaque y\\nmknod w c 0 0\\n' |"
          "  debugfs -w $0");
    expect_text(list_image(), " p w");
    start_from_image();
    expect_tree("b=1*2 d/ d/a=1*2 l->d/a p");
    expect_text(debugfs("ea_list b"), "user.k (1) = \"v\"");
    assert_null(strstr(debugfs("ea_list d"), "overlay"));
    expect_error(tree_add_ext4(tree, origin, &err), ERR_CONFLICT, "first");
}

static void how_the_source_had_cut_a_file_up_makes_no_difference(void **state)
{
    (void)state;
    new_image();
    shell("top=$(mktemp -d); trap 'rm -r $top' EXIT; cd $top; echo 1 >small; seq 99999 >big;"
          "mke2fs -qF -t ext4 -b 4096 -O ^has_journal $0 2M;"
          "{ seq -f 'write small %g' 20; seq -f 'rm %g' 1 2 20; echo write big big; } |"
          "  debugfs -w $0");
    expect_text(debugfs("ex -n big"), " 0/ 1 ");
    start_from_image();
    write_image();
    expect_round_trip();
}

static void a_damaged_image_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"debugfs -w -R 'ln d d/loop' $0", "a folder has two names"},
        {"debugfs -w -R 'sif a block[5] 99999' $0", "map is damaged"},
        {"debugfs -w -R 'sif a mode 0' $0", "inode is damaged"},
        {"debugfs -w -R 'sif a size 0x7000000000000000' $0", "unpacks to more"},
        {"debugfs -w -R 'feature inline_data' $0", "features"},
        /* A named user's entry that ends before its id. */
        {"printf '\\1\\0\\0\\0\\2\\0\\7\\0' |"
         "debugfs -w -R 'ea_set -r -f /dev/stdin a system.posix_acl_access' $0",
         "an ACL is damaged"},
        {"truncate -s 100000 $0", "truncated"},
        {"truncate -s 0 $0; truncate -s 1M $0", "not ext4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        start();
        expect_ok(add_words("a=1 d/"));
        write_image();
        shell(cases[i][0]);
        start();
        assert_false(tree_add_ext4(tree, image, &err));
        expect_text(err.text, cases[i][1]);
    }
}

static const char *select_paths(const char *first, const char *second)
{
    autonames struct names patterns = {0};
    names_add(&patterns, first);
    if (second)
        names_add(&patterns, second);
    if (!tree_write_selection(tree, &patterns, new_image(), &err))
        return NULL;
    return shell("tar tf $0 2>/dev/null | xargs");
}

static void a_selection_follows_links_within_the_tree(void **state)
{
    (void)state;
    start();
    expect_ok(add_words("usr/bin/a=1 usr/bin/.b=2 usr/bin/l->a bin->/usr/bin none->x loop->loop"));
    write_image();
    start_from_image();
    assert_string_equal(select_paths("bin", "/../bin/l"), "0/bin/ 0/bin/.b 0/bin/a 0/bin/l 1/l\n");
    assert_string_equal(shell("tar xOf $0 1/l 2>/dev/null"), "1");
    expect_text(shell("tar tvf $0"), "0/bin/l -> a");
    assert_string_equal(select_paths("*/b?n/[^l]*", NULL), "0/.b 1/a\n");
    assert_string_equal(select_paths("z*", "bin/a"), "0/a\n");
    assert_null(strstr(select_paths(".", NULL), "lost+found"));
    static const char *const missing[] = {"x", "none", "loop", "bin/a/x"};
    for (size_t i = 0; i < COUNT_OF(missing); i++)
        expect_error(select_paths("bin", missing[i]), ERR_NOT_FOUND, missing[i]);

    start_with((struct tree_limits){MIB, 1000}, (struct tree_pulse){0});
    expect_ok(add_words("a->. b->. c->."));
    expect_error(select_paths("*/*/*/*/*/*/*/*/*/*/*/*/*/*/*/*", NULL), ERR_LIMIT, "1000 entries");
}

static void a_selection_keeps_all_of_a_folder(void **state)
{
    (void)state;
    start();
    expect_ok(ITEMS({"0/top/", .mode = 02750, .pax = {"gid=5"}}, {"0/top/\xff=1"},
                    {"0/top/b=>0/top/\xff"}, {"0/top/null", '3', .major = 1, .minor = 3},
                    {"0/top/ping=x", .pax = {"uid=70000", "mtime=5.000000007"},
                     .xattr = "security.capability", .value = BYTES(CAPABILITY)},
                    {"0/top/sparse=ab",
                     .pax = {"GNU.sparse.size=30000000", "GNU.sparse.map=9000,1,20000000,1"}},
                    {"0/top/void", .pax = {"GNU.sparse.size=30000000", "GNU.sparse.map=0,0"}}));
    char before[DIGEST_SIZE];
    write_image();
    expect_ok(digest_file(before, image, &err));
    assert_non_null(select_paths("0/top", NULL));
    assert_true(image_size() < MIB);
    start();
    expect_ok(tree_add_layer(tree, (struct extent){image, 0, image_size()}, diff_id, &err));
    write_image();
    expect_ok(digest_file(diff_id, image, &err));
    assert_string_equal(diff_id, before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attributes_are_kept),
        cmocka_unit_test(extended_attributes_are_kept_or_dropped),
        cmocka_unit_test(extended_attributes_that_cannot_be_kept_are_an_error),
        cmocka_unit_test(links_of_every_length_are_kept),
        cmocka_unit_test(a_sparse_file_may_pass_4_gib),
        cmocka_unit_test(a_file_of_many_parts_gets_a_deep_map),
        cmocka_unit_test(a_file_may_span_block_groups),
        cmocka_unit_test(big_folders_have_an_index),
        cmocka_unit_test(more_links_than_ext4_counts),
        cmocka_unit_test(empty_files_get_enough_inodes),
        cmocka_unit_test(an_images_own_lost_and_found_is_kept),
        cmocka_unit_test(the_image_depends_on_the_tree_alone),
        cmocka_unit_test(what_mke2fs_made_is_read),
        cmocka_unit_test(how_the_source_had_cut_a_file_up_makes_no_difference),
        cmocka_unit_test(a_damaged_image_is_refused),
        cmocka_unit_test(a_selection_follows_links_within_the_tree),
        cmocka_unit_test(a_selection_keeps_all_of_a_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
