#include "image/stock.h"

#include "base/file.h"
#include "base/text.h"
#include "image/cache.h"
#include "image/initramfs.h"
#include "image/kernel.h"

#include <stdio.h>
#include <sys/stat.h>

enum {
    BLOB_MODE = 0444
};

extern const uint8_t agent_program_start[], agent_program_end[];

/*
 * Whether `name` is a whole blob that we put there: only root makes root's files, and they get
 * their names last. A server that swaps two of them harms only itself.
 */
static bool is_installed(int blobs, const char *name, off_t size)
{
    struct stat status;
    return fstatat(blobs, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_mode == (S_IFREG | BLOB_MODE) && status.st_uid == geteuid() &&
           status.st_size == size;
}

static bool install_bytes(int blobs, struct slice bytes, char digest[DIGEST_SIZE],
                          struct error *err)
{
    digest_bytes(digest, bytes);
    return is_installed(blobs, digest, (off_t)bytes.size) ||
           file_replace(blobs, digest, bytes, BLOB_MODE, err);
}

static bool install_copy(int blobs, int source, const char *digest, struct error *err)
{
    autofree char *draft = must_format("%s.new", digest);
    autoclose int copy = -1;
    if (file_create(blobs, draft, BLOB_MODE, &copy, err) && file_copy(source, copy, err) &&
        file_sync(copy, err) &&
        (renameat(blobs, draft, blobs, digest) == 0 || fail_errno(err, "rename")))
        return true;
    unlinkat(blobs, draft, 0);
    return false;
}

static bool install_cached(int blobs, int part, const char *name, const char *digest_name,
                           char digest[DIGEST_SIZE], struct error *err)
{
    autobuf struct buf recorded = {0};
    autoclose int source = -1;
    struct stat status;
    if (!file_read(part, digest_name, DIGEST_SIZE, &recorded, err) ||
        !file_open(part, name, O_RDONLY, &source, err))
        return false;
    if (!digest_valid(buf_text(&recorded)) || fstat(source, &status) < 0)
        return fail(err, ERR_PRECONDITION, "%s is damaged; remove it", stock_cache_path());
    text_copy(digest, DIGEST_SIZE, buf_text(&recorded));
    if (is_installed(blobs, digest, status.st_size))
        return true;

    unlinkat(blobs, digest, 0);
    bool placed =
        linkat(part, name, blobs, digest, 0) == 0 || install_copy(blobs, source, digest, err);
    return (placed && file_sync(blobs, err)) || fail_wrap(err, "install %s", name);
}

static bool open_part(const char *name, int *out, struct error *err)
{
    autofree char *path = must_format("%s/%s", stock_cache_path(), name);
    return file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, out, err);
}

static bool install_stock_kernel(int blobs, struct stock *out, int *modules, struct error *err)
{
    autoclose int part = -1;
    return open_part(KERNEL_PART, &part, err) &&
           install_cached(blobs, part, KERNEL_FILE, DIGEST_FILE, out->kernel, err) &&
           install_cached(blobs, part, MODULES_FILE, MODULES_DIGEST_FILE, out->modules, err) &&
           file_open(part, BOOT_MODULES_FOLDER, O_RDONLY | O_DIRECTORY, modules, err);
}

static bool install_other_kernel(int blobs, const char *path, struct stock *out, struct error *err)
{
    autobuf struct buf image = {0};
    autobuf struct buf elf = {0};
    return file_read(AT_FDCWD, path, KERNEL_MAX_SIZE, &image, err) &&
           (kernel_unpack(buf_slice(&image), KERNEL_MAX_SIZE, &elf, err) ||
            fail_wrap(err, "%s", path)) &&
           install_bytes(blobs, buf_slice(&elf), out->kernel, err);
}

static bool install_boot_files(int blobs, const char *kernel_path, struct stock *out,
                               struct error *err)
{
    const struct slice agent = {agent_program_start,
                                (uintptr_t)agent_program_end - (uintptr_t)agent_program_start};
    autoclose int modules = -1;
    autobuf struct buf initramfs = {0};
    return (kernel_path ? install_other_kernel(blobs, kernel_path, out, err)
                        : install_stock_kernel(blobs, out, &modules, err)) &&
           initramfs_build(agent, modules, &initramfs, err) &&
           install_bytes(blobs, buf_slice(&initramfs), out->initramfs, err);
}

bool stock_install(int blobs_dir, const char *kernel_path, struct stock *out, struct error *err)
{
    *out = (struct stock){0};
    autoclose int root_part = -1;
    if (!install_boot_files(blobs_dir, kernel_path, out, err) ||
        !open_part(ROOT_PART, &root_part, err) ||
        !install_cached(blobs_dir, root_part, ROOT_FILE, DIGEST_FILE, out->rootfs, err))
        return false;
    buf_printf(&out->manifest,
               "{\"format\":1,\"rootfs\":\"%s\",\"user\":\"user\",\"workdir\":null,"
               "\"env\":{\"LANG\":\"C.UTF-8\"}}",
               out->rootfs);
    return true;
}
