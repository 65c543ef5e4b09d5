/* Blank disks, and installing from a small made-up cache. */
#include "unit.h"

#include "base/file.h"
#include "base/program.h"
#include "base/text.h"
#include "image/cache.h"
#include "image/disk.h"
#include "image/stock.h"
#include "wire/machine.h"

#include <sys/stat.h>

enum {
    HANG_GUARD_MS = 60000
};

static struct error err;
static char folder[] = "/tmp/airlock-image-XXXXXX";
static int top = -1, blobs = -1;

static void add_file(const char *name, const char *file, const char *digest_name,
                     const char *contents)
{
    autoclose int part = -1;
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(contents));
    assert_true(folder_open(top, name, 0755, &part, &err) &&
                file_replace(part, file, text_slice(contents), 0444, &err) &&
                file_replace(part, digest_name, text_slice(digest), 0444, &err));
}

static int set_up(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(folder));
    setenv("AIRLOCK_CACHE", folder, 1);
    assert_true(file_open(AT_FDCWD, folder, O_RDONLY, &top, &err) &&
                folder_open(top, "blobs", 0755, &blobs, &err));
    add_file(KERNEL_PART, KERNEL_FILE, DIGEST_FILE, "kernel");
    add_file(KERNEL_PART, MODULES_FILE, MODULES_DIGEST_FILE, "modules");
    autoclose int modules = -1;
    assert_true(folder_open(top, KERNEL_PART "/" BOOT_MODULES_FOLDER, 0755, &modules, &err) &&
                file_replace(modules, "10-first.ko", text_slice("module"), 0644, &err));
    assert_false(stock_ready());
    add_file(ROOT_PART, ROOT_FILE, DIGEST_FILE, "root");
    assert_true(stock_ready());
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    return !file_remove_tree(AT_FDCWD, folder, &err);
}

/* Returns its inode. */
static ino_t check_blob(const char *name)
{
    autoclose int blob = -1;
    char digest[DIGEST_SIZE];
    struct stat status = {0};
    assert_true(file_open(blobs, name, O_RDONLY | O_NOFOLLOW, &blob, &err) &&
                digest_file(digest, blob, &err) && fstat(blob, &status) == 0);
    assert_string_equal(digest, name);
    assert_int_equal(status.st_mode, S_IFREG | 0444);
    return status.st_ino;
}

static struct stock install(const char *kernel_path)
{
    struct stock stock;
    assert_true(stock_install(blobs, kernel_path, &stock, &err));
    assert_non_null(strstr(buf_text(&stock.manifest), stock.rootfs));
    buf_free(&stock.manifest);
    check_blob(stock.kernel);
    check_blob(stock.initramfs);
    check_blob(stock.rootfs);
    return stock;
}

static void a_second_install_changes_nothing(void **state)
{
    (void)state;
    struct stock first = install(NULL);
    ino_t initramfs = check_blob(first.initramfs);
    struct stock second = install(NULL);
    assert_string_equal(first.initramfs, second.initramfs);
    assert_int_equal(check_blob(second.initramfs), initramfs);

    struct stat cached;
    assert_int_equal(fstatat(top, ROOT_PART "/" ROOT_FILE, &cached, 0), 0);
    assert_int_equal(check_blob(second.rootfs), cached.st_ino);
}

static void links_among_the_blobs_are_replaced_not_followed(void **state)
{
    (void)state;
    struct stock stock = install(NULL);
    assert_true(file_replace(top, "other", text_slice("mine"), 0444, &err));
    autofree char *draft = must_format("%s.new", stock.initramfs);
    const char *const names[] = {stock.rootfs, stock.initramfs, draft};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        unlinkat(blobs, names[i], 0);
        assert_int_equal(symlinkat("../other", blobs, names[i]), 0);
    }
    install(NULL);
    autobuf struct buf other = {0};
    assert_true(file_read(top, "other", KIB, &other, &err));
    assert_string_equal(buf_text(&other), "mine");
}

static void another_kernel_gets_no_modules(void **state)
{
    (void)state;
    assert_true(file_replace(top, "vmlinux", text_slice("\177ELF"), 0644, &err));
    autofree char *path = must_format("%s/vmlinux", folder);
    const struct stock stocks[] = {install(path), install(NULL)};
    assert_string_equal(stocks[0].modules, "");
    check_blob(stocks[1].modules);
    for (size_t i = 0; i < COUNT_OF(stocks); i++) {
        autobuf struct buf archive = {0};
        assert_true(file_read(blobs, stocks[i].initramfs, 16 * MIB, &archive, &err));
        assert_int_equal(memmem(archive.data, archive.size, "10-first.ko", 11) != NULL, i);
    }
}

static void blank_disks_are_sound_and_sparse(void **state)
{
    (void)state;
    const uint32_t sizes[] = {DISK_MIN_MIB, DISK_DEFAULT_MIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        autoclose int disk = -1;
        struct stat status = {0};
        assert_true(disk_make_blank(sizes[i], &disk, &err) && fstat(disk, &status) == 0);
        assert_int_equal(status.st_size, DISK_VIRTUAL_MIB * MIB);
        size_t runs = 0;
        for (off_t at = 0, end = 0; file_next_data(disk, &at, &end, &err) && at != end;)
            runs++;
        assert_in_range(runs, 1, 32);

        autoclose int inherited = dup(disk);
        autofree char *path = must_format("/proc/self/fd/%d", inherited);
        autobuf struct buf report = {0};
        assert_true(program_run((const char *const[]){"e2fsck", "-fn", path, NULL}, &report,
                                wait_for(HANG_GUARD_MS), &err));
        autofree char *blocks = must_format("/%u blocks", (sizes[i] + DISK_OVERHEAD_MIB) * 256);
        assert_non_null(strstr(buf_text(&report), blocks));
    }
}

int main(void)
{
    setenv("LC_ALL", "C", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_install_changes_nothing),
        cmocka_unit_test(links_among_the_blobs_are_replaced_not_followed),
        cmocka_unit_test(another_kernel_gets_no_modules),
        cmocka_unit_test(blank_disks_are_sound_and_sparse),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
