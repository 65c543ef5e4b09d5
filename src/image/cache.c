#include "image/cache.h"

#include "base/file.h"
#include "base/program.h"
#include "base/text.h"
#include "image/kernel.h"
#include "image/stock.h"

#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#define LOCK_FILE "lock"
#define DRAFT_FOLDER "draft"
#define SCRATCH_FOLDER "scratch"

enum {
    SCRIPT_TIMEOUT_MS = 2 * 60 * 60 * 1000,
    LOCK_RETRY_MS = 250,
    REMOVE_ATTEMPTS = 20,
    REMOVE_RETRY_MS = 100,
};

extern const char fetch_kernel_script_start[], make_root_script_start[];

struct part {
    const char *name;
    const char *announcement;
    const char *script;
    /* Finishes what the script left in the folder. May be NULL. */
    bool (*finish)(int folder, struct error *err);
    const char *main_file;
};

/* State folders get hard links to the file, so it is read-only from here on. */
static bool seal(int folder, const char *name, const char *digest_name, struct error *err)
{
    autoclose int file = -1;
    char digest[DIGEST_SIZE];
    return file_open(folder, name, O_RDONLY, &file, err) &&
           (fchmod(file, 0444) == 0 || fail_errno(err, "protect %s", name)) &&
           digest_file(digest, file, err) &&
           file_replace(folder, digest_name, text_slice(digest), 0444, err) &&
           (syncfs(folder) == 0 || fail_errno(err, "flush to disk"));
}

static bool finish_kernel(int folder, struct error *err)
{
    autobuf struct buf image = {0};
    autobuf struct buf elf = {0};
    return file_read(folder, "vmlinuz", KERNEL_MAX_SIZE, &image, err) &&
           kernel_unpack(buf_slice(&image), KERNEL_MAX_SIZE, &elf, err) &&
           file_replace(folder, KERNEL_FILE, buf_slice(&elf), 0444, err) &&
           seal(folder, MODULES_FILE, MODULES_DIGEST_FILE, err);
}

static const struct part parts[] = {
    {KERNEL_PART, "Fetching the guest kernel", fetch_kernel_script_start, finish_kernel,
     KERNEL_FILE},
    {ROOT_PART, "Making the stock template (once per host; this takes a few minutes)",
     make_root_script_start, NULL, ROOT_FILE},
};

const char *stock_cache_path(void)
{
    const char *path = getenv("AIRLOCK_CACHE");
    return path && *path ? path : STOCK_DEFAULT_CACHE;
}

static bool part_ready(const struct part *part)
{
    autofree char *file = must_format("%s/%s/%s", stock_cache_path(), part->name, part->main_file);
    autofree char *digest = must_format("%s/%s/" DIGEST_FILE, stock_cache_path(), part->name);
    return file_exists(AT_FDCWD, file) && file_exists(AT_FDCWD, digest);
}

bool stock_ready(void)
{
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!part_ready(&parts[i]))
            return false;
    return true;
}

/*
 * In its own namespaces, no mount and no process of the script can outlive it. Root in a container
 * image's build may make no namespaces, but no mounts either, and its processes end with the step.
 */
static bool run_script(const char *script, struct wait wait, struct error *err)
{
    autofree char *cache = realpath(stock_cache_path(), NULL);
    if (!cache)
        return fail_errno(err, "find %s", stock_cache_path());
    autofree char *draft = must_format("%s/" DRAFT_FOLDER, cache);
    autofree char *scratch = must_format("%s/" SCRATCH_FOLDER, cache);
    const char *const enclosed[] = {
        "setpriv", "--pdeathsig=KILL", "unshare",      "--mount", "--pid",
        "--fork",  "--kill-child",     "--mount-proc", "bash",    "-c",
        script,    "airlock",          draft,          scratch,   NULL,
    };
    const char *const bare[] = {
        "setpriv", "--pdeathsig=KILL", "bash", "-c", script, "airlock", draft, scratch, NULL,
    };
    const char *const *argv = prctl(PR_CAPBSET_READ, CAP_SYS_ADMIN, 0, 0, 0) ? enclosed : bare;
    if (program_run(argv, NULL, wait_within(wait, SCRIPT_TIMEOUT_MS), err))
        return true;
    if (err->kind == ERR_CANCELED)
        return fail(err, ERR_CANCELED, "interrupted");
    return err->kind == ERR_SYSTEM ? fail(err, ERR_SYSTEM, "see the messages above") : false;
}

/* An older copy of the part takes the draft's place. */
static bool publish(int cache, const char *name, struct error *err)
{
    unsigned flags = file_exists(cache, name) ? RENAME_EXCHANGE : 0;
    return (renameat2(cache, DRAFT_FOLDER, cache, name, flags) == 0 ||
            fail_errno(err, "put %s in place", name)) &&
           file_sync(cache, err);
}

/* A script that was just killed may still be writing for a moment. */
static bool remove_leftovers(int cache, struct error *err)
{
    for (int attempt = 1;; attempt++) {
        if (file_remove_tree(cache, DRAFT_FOLDER, err) &&
            file_remove_tree(cache, SCRATCH_FOLDER, err))
            return true;
        if (attempt == REMOVE_ATTEMPTS ||
            !wait_sleep(REMOVE_RETRY_MS, wait_until_canceled(-1), err))
            return false;
    }
}

static bool make_part(int cache, const struct part *part, struct wait wait, struct error *err)
{
    fprintf(stderr, "%s\n", part->announcement);
    autoclose int draft = -1;
    autoclose int scratch = -1;
    bool made = folder_open(cache, DRAFT_FOLDER, 0755, &draft, err) &&
                folder_open(cache, SCRATCH_FOLDER, 0700, &scratch, err) &&
                run_script(part->script, wait, err) &&
                (!part->finish || part->finish(draft, err)) &&
                seal(draft, part->main_file, DIGEST_FILE, err) && publish(cache, part->name, err);
    struct error ignored;
    return remove_leftovers(cache, made ? err : &ignored) && made;
}

static bool take_lock(int cache, int *lock, struct wait wait, struct error *err)
{
    if (!file_open(cache, LOCK_FILE, O_RDWR | O_CREAT | O_NOFOLLOW, lock, err))
        return false;
    for (bool told = false; flock(*lock, LOCK_EX | LOCK_NB) < 0; told = true) {
        if (errno != EWOULDBLOCK)
            return fail_errno(err, "lock the cache");
        if (!told)
            fputs("Waiting for another process that is filling the cache\n", stderr);
        if (!wait_sleep(LOCK_RETRY_MS, wait, err))
            return false;
    }
    return true;
}

static bool fill(bool refresh, struct wait wait, struct error *err)
{
    autoclose int cache = -1;
    autoclose int lock = -1;
    if (!folder_make_all(stock_cache_path(), 0755, err) ||
        !file_open(AT_FDCWD, stock_cache_path(), O_RDONLY | O_DIRECTORY, &cache, err) ||
        !take_lock(cache, &lock, wait, err) || !remove_leftovers(cache, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if ((refresh || !part_ready(&parts[i])) && !make_part(cache, &parts[i], wait, err))
            return fail_wrap(err, "make %s/%s", stock_cache_path(), parts[i].name);
    return true;
}

bool stock_prepare(bool refresh, struct error *err)
{
    if (!refresh && stock_ready())
        return true;
    if (geteuid() != 0)
        return fail(err, ERR_DENIED, "only root can fill the cache in %s", stock_cache_path());

    /* These signals cancel the work, and take their usual effect once it has been cleaned up. */
    sigset_t stops, before;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    autoclose int stopped = signalfd(-1, &stops, SFD_CLOEXEC);
    if (stopped < 0)
        return fail_errno(err, "watch for signals");
    sigprocmask(SIG_BLOCK, &stops, &before);
    mode_t mask = umask(022);
    bool filled = fill(refresh, wait_until_canceled(stopped), err);
    umask(mask);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return filled;
}
