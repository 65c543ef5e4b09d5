/* One tree at a time, whose images e2fsprogs judges. */
#pragma once

#include "unit.h"

#include "base/program.h"
#include "image/fs/tree.h"
#include "tree_tar.h"

#include <ext2fs/ext2fs.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    HANG_GUARD_MS = 120 * 1000
};

#define ROOMY ((struct tree_limits){(uint64_t)64 << 30, 1000 * 1000})
#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})
#define ITEMS(...)                                                                                 \
    add_items((const struct item[]){__VA_ARGS__}, COUNT_OF(((const struct item[]){__VA_ARGS__})))
#define expect_ok(call) ((call) ? (void)0 : (print_error("%s\n", err.text), fail_test()))
#define expect_error(call, wanted_kind, words)                                                     \
    (assert_false(call), expect_text(err.text, words), assert_int_equal(err.kind, wanted_kind))

static struct error err;
static struct tree *tree;
static int spool = -1, image = -1, origin = -1;
static char image_path[32], diff_id[DIGEST_SIZE];
static struct buf output;

static inline void expect_text(const char *text, const char *words)
{
    if (!strstr(text, words)) {
        print_error("\"%s\" is not in: %s\n", words, text);
        fail_test();
    }
}

/* Programs that the test runs inherit it. */
static inline int file_with(struct slice bytes)
{
    int fd = memfd_create("test", 0);
    expect_ok(file_write_at(fd, bytes.data, bytes.size, 0, &err));
    return fd;
}

static inline void start_with(struct tree_limits limits, struct tree_pulse pulse)
{
    tree_free(&tree);
    fd_drop(&spool);
    spool = file_with((struct slice){0});
    tree = tree_new(spool, limits, pulse);
}

static inline void start(void)
{
    start_with(ROOMY, (struct tree_pulse){0});
}

static inline bool add_bytes(struct slice layer)
{
    autoclose int fd = file_with(BYTES("before"));
    expect_ok(file_write_at(fd, layer.data, layer.size, 6, &err) &&
              file_write_at(fd, "after", 5, 6 + (off_t)layer.size, &err));
    return tree_add_layer(tree, (struct extent){fd, 6, layer.size}, diff_id, &err);
}

static inline bool add_items(const struct item *items, size_t count)
{
    autobuf struct buf tar = {0};
    for (size_t i = 0; i < count; i++)
        tar_add(&tar, items[i]);
    tar_zeros(&tar, 2 * TAR_BLOCK);
    return add_bytes(buf_slice(&tar));
}

static inline bool add_words(const char *words)
{
    autobuf struct buf tar = {0};
    tar_add_words(&tar, words);
    return add_bytes(buf_slice(&tar));
}

static inline const char *run(const char *const argv[])
{
    buf_clear(&output);
    if (!program_run(argv, &output, wait_for(HANG_GUARD_MS), &err)) {
        print_error("%s\n%s\n", err.text, buf_text(&output));
        fail_test();
    }
    return buf_text(&output);
}

static inline const char *shell(const char *script)
{
    return run((const char *const[]){"sh", "-ec", script, image_path, NULL});
}

static inline const char *debugfs(const char *request)
{
    return run((const char *const[]){"debugfs", "-R", request, image_path, NULL});
}

/* Empties the file that results go to. */
static inline int new_image(void)
{
    fd_drop(&image);
    image = file_with((struct slice){0});
    text_format(image_path, sizeof(image_path), "/proc/self/fd/%d", image);
    return image;
}

static inline void write_image(void)
{
    expect_ok(tree_write_ext4(tree, new_image(), &err));
    /* Some of its complaints do not change its exit code, but each is a question. */
    assert_null(strchr(run((const char *const[]){"e2fsck", "-fn", image_path, NULL}), '?'));
}

/* Goes on with a new tree that is read from the last image. */
static inline void start_from_image(void)
{
    start();
    fd_drop(&origin);
    origin = fd_move(&image);
    expect_ok(tree_add_ext4(tree, origin, &err));
}

/* What is read from the last image must give the same bytes again. */
static inline void expect_round_trip(void)
{
    char before[DIGEST_SIZE];
    char after[DIGEST_SIZE];
    expect_ok(digest_file(before, image, &err));
    start_from_image();
    expect_ok(tree_write_ext4(tree, new_image(), &err) && digest_file(after, image, &err));
    assert_string_equal(before, after);
}

struct listing {
    ext2_filsys fs;
    const char *folder;
    struct names *words;
};

static inline int list_entry(struct ext2_dir_entry *entry, int offset, int size, char *block,
                             void *context)
{
    (void)offset, (void)size, (void)block;
    const struct listing *listing = context;
    autofree char *name = must_strndup(entry->name, (size_t)ext2fs_dirent_name_len(entry));
    if (text_equal(name, ".") || text_equal(name, ".."))
        return 0;
    struct ext2_inode inode;
    assert_int_equal(ext2fs_read_inode(listing->fs, entry->inode, &inode), 0);
    autobuf struct buf word = {0};
    buf_printf(&word, "%s%s", listing->folder, name);
    if (S_ISDIR(inode.i_mode)) {
        buf_append_text(&word, "/");
        struct listing inner = {listing->fs, buf_text(&word), listing->words};
        assert_int_equal(ext2fs_dir_iterate(inner.fs, entry->inode, 0, NULL, list_entry, &inner),
                         0);
    } else if (ext2fs_is_fast_symlink(&inode)) {
        buf_printf(&word, "->%s", (const char *)inode.i_block);
    } else if (inode.i_size) {
        ext2_file_t file = NULL;
        unsigned got = 0;
        buf_append_text(&word, S_ISLNK(inode.i_mode) ? "->" : "=");
        assert_int_equal(ext2fs_file_open(listing->fs, entry->inode, 0, &file), 0);
        assert_int_equal(
            ext2fs_file_read(file, buf_reserve(&word, inode.i_size), inode.i_size, &got), 0);
        buf_commit(&word, got);
        ext2fs_file_close(file);
    }
    if (!S_ISDIR(inode.i_mode) && inode.i_links_count > 1)
        buf_printf(&word, "*%d", inode.i_links_count);
    if (!text_equal(buf_text(&word), "lost+found/"))
        names_add(listing->words, buf_text(&word));
    return 0;
}

static inline const char *join_sorted(struct buf *out, struct names *words)
{
    names_sort(words);
    buf_clear(out);
    for (size_t i = 0; i < words->count; i++)
        buf_printf(out, "%s%s", i ? " " : "", words->name[i]);
    return buf_text(out);
}

/* The last image as libext2fs sees it, in the words of struct item. "*N" counts hard links. */
static inline const char *list_image(void)
{
    autonames struct names words = {0};
    struct listing listing = {.folder = "", .words = &words};
    assert_int_equal(ext2fs_open(image_path, 0, 0, 0, unix_io_manager, &listing.fs), 0);
    assert_int_equal(ext2fs_dir_iterate(listing.fs, EXT2_ROOT_INO, 0, NULL, list_entry, &listing),
                     0);
    ext2fs_close_free(&listing.fs);
    return join_sorted(&output, &words);
}

#define expect_tree(words) (write_image(), assert_string_equal(list_image(), words))

/* `count` copies of `text`. */
static inline char *repeated(const char *text, size_t count)
{
    struct buf all = {0};
    for (size_t i = 0; i < count; i++)
        buf_append_text(&all, text);
    return (char *)all.data;
}
