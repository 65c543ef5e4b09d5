/* On the host's inotify. All of a step happens before the tree reads, which is its hardest case. */
#include "unit.h"

#include "base/draft.h"
#include "base/text.h"
#include "guest/folder_tree.h"

#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

/* In memory, where thousands of folders are quickly made. */
#define TOP_PATTERN "/dev/shm/airlock-tree-XXXXXX"

static char top[sizeof(TOP_PATTERN)], root[sizeof(top) + sizeof("/root")];
static struct folder_tree tree;
static struct buf seen;

static void note(struct folder_tree *from, enum file_event_type type, const char *name,
                 bool is_folder)
{
    (void)from;
    buf_printf(&seen, "%c%s%s ", "+~-<*!"[type], name, is_folder ? "/" : "");
}

static void touch(const char *name)
{
    autoclose int fd = open(name, O_WRONLY | O_CREAT | O_APPEND, 0644);
    assert_int_equal(write(fd, "x", 1), 1);
}

static void make(const char *name)
{
    struct error err;
    assert_true(folder_make_all(name, 0755, &err));
}

static void move(const char *from, const char *to)
{
    assert_int_equal(rename(from, to), 0);
}

static const char *news(void)
{
    buf_clear(&seen);
    tree_catch_up(&tree);
    return buf_text(&seen);
}

static int set_up(void **state)
{
    (void)state;
    text_copy(top, sizeof(top), TOP_PATTERN);
    text_format(root, sizeof(root), "%s/root", mkdtemp(top));
    tree = (struct folder_tree){inotify_init1(IN_NONBLOCK), root, true, .report = note};
    return mkdir(root, 0755) || chdir(root);
}

static int tear_down(void **state)
{
    (void)state;
    struct error err;
    tree_free(&tree);
    buf_free(&seen);
    return chdir("/") || !file_remove_tree(AT_FDCWD, top, &err);
}

static void start(void)
{
    struct error err;
    assert_true(tree_start(&tree, &err));
}

static void a_flat_watch_sees_each_kind_and_nothing_deeper(void **state)
{
    (void)state;
    tree.recursive = false;
    make("old");
    start();
    touch("a");
    chmod("a", 0600);
    move("a", "b");
    unlink("b");
    make("new");
    touch("old/x");
    touch("new/x");
    assert_string_equal(news(), "+a ~a *a <a +b -b +new/ ");
}

static void what_fills_a_new_folder_is_not_missed(void **state)
{
    (void)state;
    start();
    make("a/b");
    touch("a/b/c");
    assert_string_equal(news(), "+a/ +a/b/ +a/b/c ~a/b/c ");
    touch("a/b/c");
    assert_string_equal(news(), "~a/b/c ");
}

static void a_folder_is_followed_to_its_new_name_but_not_outside(void **state)
{
    (void)state;
    make("a");
    make("ab");
    start();
    make("a/deep");
    move("a", "b");
    touch("b/deep/f");
    assert_string_equal(news(), "+a/deep/ <a/ +b/ +b/deep/ +b/deep/f ~b/deep/f ");
    move("b", "../outside");
    touch("../outside/deep/f");
    touch("ab/g");
    assert_string_equal(news(), "<b/ +ab/g ~ab/g ");
    assert_int_equal(tree.folder_count, 2);
}

static void links_and_excluded_folders_are_not_entered(void **state)
{
    (void)state;
    autoglobs struct globs excluded = {0};
    globs_add(&excluded, "skipped");
    tree.excluded = &excluded;
    make("a/skipped");
    start();
    assert_int_equal(symlink("..", "up"), 0);
    make("skipped");
    touch("a/skipped/f");
    assert_string_equal(news(), "+up ");
    assert_int_equal(tree.folder_count, 2);
}

static void an_upload_looks_like_a_write(void **state)
{
    (void)state;
    start();
    touch(DRAFT_NEW_PREFIX "1");
    move(DRAFT_NEW_PREFIX "1", "f");
    assert_string_equal(news(), "+f ~f ");
    touch(DRAFT_PREFIX "2");
    chmod(DRAFT_PREFIX "2", 0600);
    move(DRAFT_PREFIX "2", "f");
    touch(DRAFT_PREFIX "3");
    unlink(DRAFT_PREFIX "3");
    assert_string_equal(news(), "~f ");
}

static void a_root_that_comes_back_is_watched_again(void **state)
{
    (void)state;
    start();
    assert_int_equal(rmdir(root), 0);
    assert_string_equal(news(), "-./ ");
    assert_true(tree_is_lost(&tree));
    assert_int_equal(mkdir(root, 0755) || chdir(root), 0);
    touch("f");
    assert_string_equal(news(), "+./ +f ~f ");
    move(root, "../elsewhere");
    touch("f");
    assert_string_equal(news(), "<./ ");
}

static long queue_limit(void)
{
    autobuf struct buf limit = {0};
    struct error err;
    assert_true(file_read(AT_FDCWD, "/proc/sys/fs/inotify/max_queued_events", KIB, &limit, &err));
    return strtol(buf_text(&limit), NULL, 10);
}

/* Whatever follows is lost. */
static void flood(void)
{
    for (long left = queue_limit(); left >= 0; left--)
        touch(left % 2 ? "a" : "b");
}

static void make_many(const char *folder, long count)
{
    make(folder);
    while (count--) {
        autofree char *name = must_format("%s/%ld", folder, count);
        assert_int_equal(mkdir(name, 0755), 0);
    }
}

static void after_an_overflow_folders_are_watched_where_they_are_now(void **state)
{
    (void)state;
    make("stays/deep");
    make("moves/deep");
    make("leaves/deep");
    make("goes");
    start();
    flood();
    make("stays/deep/unseen");
    move("moves", "moved");
    move("leaves", "../left");
    assert_int_equal(rmdir("goes"), 0);
    assert_non_null(strstr(news(), "! "));
    make("stays/deep/unseen/1");
    make("moved/deep/2");
    make("../left/deep/3");
    assert_string_equal(news(), "+stays/deep/unseen/1/ +moved/deep/2/ ");
    assert_int_equal(tree.folder_count, 8);
}

static void a_root_that_was_replaced_in_an_overflow_is_an_ordinary_folder(void **state)
{
    (void)state;
    start();
    flood();
    move(root, "../old");
    make(root);
    move("../old", "../root/old");
    assert_non_null(strstr(news(), "! "));
    make("1");
    make("../2");
    assert_string_equal(news(), "+old/1/ +2/ ");
}

static void a_tree_with_more_folders_than_the_queue_holds_overflows_once(void **state)
{
    (void)state;
    make_many("many", MIN_OF(queue_limit() + 1, TREE_FOLDERS_MAX / 2 + 1));
    start();
    flood();
    assert_non_null(strstr(news(), "! "));
    assert_string_equal(news(), "");

    /* The two together would be too many. The ends of the old watches overflow the queue again. */
    flood();
    move("many", "../left");
    make_many("others", TREE_FOLDERS_MAX / 2);
    assert_non_null(strstr(news(), "! "));
    assert_false(tree.has_blind_spots);
    assert_int_equal(tree.folder_count, TREE_FOLDERS_MAX / 2 + 2);
    news();
    assert_string_equal(news(), "");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_flat_watch_sees_each_kind_and_nothing_deeper),
        TEST(what_fills_a_new_folder_is_not_missed),
        TEST(a_folder_is_followed_to_its_new_name_but_not_outside),
        TEST(links_and_excluded_folders_are_not_entered),
        TEST(an_upload_looks_like_a_write),
        TEST(a_root_that_comes_back_is_watched_again),
        TEST(after_an_overflow_folders_are_watched_where_they_are_now),
        TEST(a_root_that_was_replaced_in_an_overflow_is_an_ordinary_folder),
        TEST(a_tree_with_more_folders_than_the_queue_holds_overflows_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
