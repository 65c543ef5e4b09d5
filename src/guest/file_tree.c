/* The requests about names: they read and write no contents. */
#include "base/file.h"
#include "base/text.h"
#include "guest/file_info.h"
#include "guest/file_jobs.h"
#include "guest/paths.h"

#include <stdio.h>

enum {
    FOLDER_MODE = 0755,
    LISTING_FLUSH_SIZE = 32 * KIB,
};

bool job_stat(struct worker *worker, const struct wire_message *request, struct error *err)
{
    autofree char *path = NULL;
    return worker_path(worker, request, FILE_TAG_PATH, &path, err) &&
           file_info_report(worker, path, err);
}

struct listing {
    struct worker *worker;
    uint64_t count, limit;
};

static bool read_sorted(const char *path, struct names *out, struct error *err)
{
    autoclose int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return fail_errno(err, "cannot list %s", path);
    if (!folder_list(folder, out, err))
        return fail_wrap(err, "%s", path);
    names_sort(out);
    return true;
}

/* What vanishes meanwhile is left out, and so is what lies in a folder that the user cannot read.
 */
static bool list_entries(struct listing *listing, const char *folder, const struct names *entries,
                         uint64_t depth, struct error *err)
{
    struct worker *worker = listing->worker;
    for (size_t i = 0; i < entries->count; i++) {
        autofree char *path = path_join(folder, entries->name[i]);
        struct stat status;
        if (lstat(path, &status) < 0) {
            if (errno == ENOENT || errno == EACCES)
                continue;
            return fail_errno(err, "cannot list %s", folder);
        }
        if (listing->count++ == listing->limit) {
            error_set(err, ERR_LIMIT, "there are more than %zu entries", (size_t)listing->limit);
            err->sys = E2BIG;
            return false;
        }
        file_info_send(worker, path, &status);
        if (worker->outbox.size >= LISTING_FLUSH_SIZE && !worker_flush(worker, err))
            return false;
        autonames struct names inner = {0};
        if (depth > 1 && S_ISDIR(status.st_mode) && read_sorted(path, &inner, err) &&
            !list_entries(listing, path, &inner, depth - 1, err))
            return false;
    }
    return true;
}

bool job_list(struct worker *worker, const struct wire_message *request, struct error *err)
{
    struct listing listing = {worker, .limit = wire_number(request, FILE_TAG_LIMIT)};
    autofree char *path = NULL;
    autonames struct names entries = {0};
    return worker_path(worker, request, FILE_TAG_PATH, &path, err) &&
           read_sorted(path, &entries, err) &&
           list_entries(&listing, path, &entries, wire_number(request, FILE_TAG_DEPTH), err);
}

bool make_parents(const char *path, struct error *err)
{
    autofree char *parent = path_parent(path);
    return file_exists(AT_FDCWD, parent) || folder_make_all(parent, FOLDER_MODE, err);
}

bool job_make_folder(struct worker *worker, const struct wire_message *request, struct error *err)
{
    autofree char *path = NULL;
    if (!worker_path(worker, request, FILE_TAG_PATH, &path, err) ||
        (wire_number(request, FILE_TAG_PARENTS) && !make_parents(path, err)))
        return false;
    if (mkdir(path, FOLDER_MODE) == 0)
        return file_info_report(worker, path, err);
    if (errno != EEXIST)
        return fail_errno(err, "cannot create the folder %s", path);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return fail(err, ERR_CONFLICT, "the folder %s already exists", path);
    return fail(err, ERR_INVALID, "%s already exists, and is not a folder", path);
}

bool job_remove(struct worker *worker, const struct wire_message *request, struct error *err)
{
    autofree char *path = NULL;
    if (!worker_path(worker, request, FILE_TAG_PATH, &path, err))
        return false;
    if (text_equal(path, "/"))
        return fail(err, ERR_INVALID, "the root folder cannot be removed");
    if (remove(path) == 0 || errno == ENOENT || errno == ENOTDIR)
        return true;
    if (errno != ENOTEMPTY || !wire_number(request, FILE_TAG_RECURSIVE))
        return fail_errno(err, "cannot remove %s", path);
    return file_remove_tree(AT_FDCWD, path, err) || fail_wrap(err, "cannot remove all of %s", path);
}

bool job_rename(struct worker *worker, const struct wire_message *request, struct error *err)
{
    autofree char *from = NULL;
    autofree char *to = NULL;
    if (!worker_path(worker, request, FILE_TAG_PATH, &from, err) ||
        !worker_path(worker, request, FILE_TAG_NEW_PATH, &to, err))
        return false;
    struct stat status;
    if (lstat(from, &status) < 0)
        return path_missing(err, "rename", from);
    if (wire_number(request, FILE_TAG_PARENTS) && !make_parents(to, err))
        return false;
    if (rename(from, to) == 0)
        return file_info_report(worker, to, err);
    if (errno == EXDEV)
        return fail(err, ERR_INVALID, "cannot rename %s to %s: they are on different filesystems",
                    from, to);
    return fail_errno(err, "cannot rename %s to %s", from, to);
}
