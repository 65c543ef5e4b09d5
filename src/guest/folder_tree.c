/*
 * inotify watches single folders, so a new one is first watched and then read: what was made in it
 * meanwhile is found at least once. A folder that moves is forgotten, and found anew where it went.
 */
#include "guest/folder_tree.h"

#include "base/clock.h"
#include "base/draft.h"
#include "base/text.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    /* Without IN_MASK_ADD, watching a folder again would clear its mask for a moment. */
    WANTED_EVENTS = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF |
                    IN_MOVE_SELF | IN_ONLYDIR | IN_EXCL_UNLINK | IN_MASK_ADD,
    READ_SIZE = 64 * KIB,
    FOLDERS_PER_GROWTH = 256,
    FILE_CLOCK_LAG_NS = NS_PER_SECOND / 50, /* files get the time of the last tick */
};

struct watched_folder {
    int descriptor;
    bool in_doubt; /* not found again since events were lost */
    char *name;    /* "" for the root */
};

static char *join(const char *folder, const char *name)
{
    bool needs_slash = *folder && *name && !text_equal(folder, "/");
    return must_format("%s%s%s", folder, needs_slash ? "/" : "", name);
}

char *tree_path(const struct folder_tree *tree, const char *name)
{
    return join(tree->root, text_equal(name, ".") ? "" : name);
}

bool tree_is_lost(const struct folder_tree *tree)
{
    return !tree->root_descriptor;
}

/* Where the folder with this descriptor is, or belongs. */
static size_t place_of(const struct folder_tree *tree, int descriptor)
{
    size_t low = 0, high = tree->folder_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (tree->folders[middle].descriptor < descriptor)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct watched_folder *find(const struct folder_tree *tree, int descriptor)
{
    size_t at = place_of(tree, descriptor);
    return at < tree->folder_count && tree->folders[at].descriptor == descriptor
               ? &tree->folders[at]
               : NULL;
}

static void remember(struct folder_tree *tree, int descriptor, const char *name)
{
    size_t at = place_of(tree, descriptor), size = sizeof(*tree->folders);
    if (tree->folder_count % FOLDERS_PER_GROWTH == 0)
        tree->folders =
            must_realloc(tree->folders, (tree->folder_count + FOLDERS_PER_GROWTH) * size);
    memmove(&tree->folders[at + 1], &tree->folders[at], (tree->folder_count++ - at) * size);
    tree->folders[at] = (struct watched_folder){descriptor, .name = must_strdup(name)};
}

static void forget(struct folder_tree *tree, struct watched_folder *folder)
{
    free(folder->name);
    size_t later = (size_t)(&tree->folders[--tree->folder_count] - folder);
    memmove(folder, folder + 1, later * sizeof(*folder));
}

static void doubt_from(struct folder_tree *tree, const char *top)
{
    size_t size = strlen(top);
    for (size_t i = 0; i < tree->folder_count; i++) {
        const char *name = tree->folders[i].name;
        tree->folders[i].in_doubt = !size || (text_starts(name, top) && strchr("/", name[size]));
    }
    if (!size) {
        tree->root_descriptor = 0;
        tree->has_blind_spots = false;
    }
}

/* False if there was none. */
static bool unwatch_doubted(struct folder_tree *tree)
{
    size_t kept = 0, count = tree->folder_count;
    for (size_t i = 0; i < count; i++) {
        struct watched_folder folder = tree->folders[i];
        if (folder.in_doubt) {
            inotify_rm_watch(tree->fd, folder.descriptor);
            free(folder.name);
        } else {
            tree->folders[kept++] = folder;
        }
    }
    tree->folder_count = kept;
    return kept < count;
}

static void unwatch_from(struct folder_tree *tree, const char *top)
{
    doubt_from(tree, top);
    unwatch_doubted(tree);
}

static void report_overflow(struct folder_tree *tree)
{
    tree->report(tree, FILE_EVENT_OVERFLOW, "", false);
}

static void report(struct folder_tree *tree, enum file_event_type type, const char *name,
                   bool is_folder)
{
    if (strlen(tree->root) + strlen("/") + strlen(name) > GUEST_PATH_MAX_SIZE)
        report_overflow(tree);
    else
        tree->report(tree, type, name, is_folder);
}

static bool is_hidden(const struct folder_tree *tree, const char *last_part, const char *name)
{
    return text_starts(last_part, DRAFT_PREFIX) ||
           (tree->excluded && globs_match(tree->excluded, name));
}

static bool refuse_folder(const char *path, struct error *err)
{
    if (errno == ENOSPC)
        return fail(err, ERR_LIMIT,
                    "cannot watch %s: the guest's fs.inotify.max_user_watches is used up", path);
    if (errno == ENOTDIR)
        return fail(err, ERR_INVALID, "cannot watch %s: it is not a directory", path);
    error_set_errno(err, "cannot watch %s", path);
    if (err->sys == ENOMEM || err->sys == ENAMETOOLONG)
        err->kind = ERR_LIMIT;
    return false;
}

/* These report nothing, and have thousands of folders. */
static bool belongs_to_kernel(const char *path)
{
    struct statfs system;
    return statfs(path, &system) == 0 &&
           (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

/* `*is_news` is false if it was known to have this name already. */
static bool watch_folder(struct folder_tree *tree, const char *name, bool *is_news,
                         struct error *err)
{
    autofree char *path = tree_path(tree, name);
    if (*name && belongs_to_kernel(path))
        return true;
    int descriptor =
        inotify_add_watch(tree->fd, path, WANTED_EVENTS | (*name ? IN_DONT_FOLLOW : 0));
    if (descriptor < 0)
        return refuse_folder(path, err);
    struct watched_folder *known = find(tree, descriptor);
    /* A bind mount can show the root below itself. */
    if (known && !known->in_doubt && (text_equal(known->name, name) || !*known->name))
        return true;
    if (known) {
        free(known->name);
        *known = (struct watched_folder){descriptor, .name = must_strdup(name)};
    } else if (tree->folder_count < TREE_FOLDERS_MAX) {
        remember(tree, descriptor, name);
    } else {
        inotify_rm_watch(tree->fd, descriptor);
        return fail(err, ERR_LIMIT, "cannot watch %s: it has more than %d folders", tree->root,
                    TREE_FOLDERS_MAX);
    }
    if (!*name)
        tree->root_descriptor = descriptor;
    *is_news = true;
    return true;
}

static void report_found(struct folder_tree *tree, const char *name, const struct stat *status)
{
    report(tree, FILE_EVENT_CREATED, name, S_ISDIR(status->st_mode));
    int64_t changed_ns = status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec;
    if (S_ISREG(status->st_mode) && changed_ns >= tree->caught_up_at_ns - FILE_CLOCK_LAG_NS)
        report(tree, FILE_EVENT_MODIFIED, name, false);
}

static void read_folder(struct folder_tree *tree, const char *folder, bool announce,
                        struct names *subfolders)
{
    autofree char *path = tree_path(tree, folder);
    DIR *entries = opendir(path);
    if (!entries)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(entries));) {
        bool may_be_folder = entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN;
        if (text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..") ||
            !(announce || may_be_folder))
            continue;
        autofree char *name = join(folder, entry->d_name);
        struct stat status;
        if (is_hidden(tree, entry->d_name, name) ||
            fstatat(dirfd(entries), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (announce)
            report_found(tree, name, &status);
        if (tree->recursive && S_ISDIR(status.st_mode))
            names_add(subfolders, name);
    }
    closedir(entries);
}

/* Passes over subfolders that have gone, or that the user may not read. */
static bool watch_from(struct folder_tree *tree, const char *top, bool announce, struct error *err)
{
    autonames struct names pending = {0};
    names_add(&pending, top);
    for (size_t i = 0; i < pending.count; i++) {
        const char *name = pending.name[i];
        bool is_news = false;
        if (!watch_folder(tree, name, &is_news, err) && (!*name || err->kind == ERR_LIMIT))
            return false;
        if (is_news && (announce || tree->recursive))
            read_folder(tree, name, announce, &pending);
    }
    return true;
}

static void extend(struct folder_tree *tree, const char *top, bool announce)
{
    struct error err = {0};
    if (!watch_from(tree, top, announce, &err) && err.kind == ERR_LIMIT) {
        tree->has_blind_spots = true;
        report_overflow(tree);
    }
}

/*
 * Folders may have come, gone and moved unseen. Those that stay keep their watches: ending one
 * queues an event, so a large tree that started afresh would overflow again, for ever.
 */
static void recover_from_overflow(struct folder_tree *tree)
{
    /* A second walk is for the folders that found no room beside those that had left. */
    for (int walk = 0; walk < 2; walk++) {
        struct error err = {0};
        doubt_from(tree, "");
        tree->has_blind_spots = !watch_from(tree, "", false, &err) && err.kind == ERR_LIMIT;
        if (!unwatch_doubted(tree) || !tree->has_blind_spots)
            break;
    }
    report_overflow(tree);
}

void tree_free(struct folder_tree *tree)
{
    unwatch_from(tree, "");
    free(pointer_move(&tree->folders));
    fd_drop(&tree->fd);
}

bool tree_start(struct folder_tree *tree, struct error *err)
{
    tree->caught_up_at_ns = clock_wall_ns();
    return watch_from(tree, "", false, err);
}

static void note_upload(struct folder_tree *tree, const struct inotify_event *event)
{
    size_t slot = tree->upload_count++ % TREE_UPLOADS_MAX;
    tree->uploads[slot].cookie = event->cookie;
    tree->uploads[slot].is_new = text_starts(event->name, DRAFT_NEW_PREFIX);
}

/* An upload's rename is shown as the write in place that its sender thinks of. */
static bool report_upload(struct folder_tree *tree, uint32_t cookie, const char *name)
{
    for (size_t i = 0; i < TREE_UPLOADS_MAX; i++) {
        if (tree->uploads[i].cookie != cookie)
            continue;
        if (tree->uploads[i].is_new)
            report(tree, FILE_EVENT_CREATED, name, false);
        report(tree, FILE_EVENT_MODIFIED, name, false);
        return true;
    }
    return false;
}

static enum file_event_type type_of(uint32_t mask)
{
    if (mask & (IN_CREATE | IN_MOVED_TO))
        return FILE_EVENT_CREATED;
    if (mask & (IN_DELETE | IN_DELETE_SELF | IN_UNMOUNT))
        return FILE_EVENT_REMOVED;
    if (mask & (IN_MOVED_FROM | IN_MOVE_SELF))
        return FILE_EVENT_RENAMED;
    return mask & IN_ATTRIB ? FILE_EVENT_CHMOD : FILE_EVENT_MODIFIED;
}

static void handle_entry(struct folder_tree *tree, const struct inotify_event *event,
                         const char *folder)
{
    autofree char *name = join(folder, event->name);
    bool is_folder = event->mask & IN_ISDIR;
    if ((event->mask & IN_MOVED_FROM) && !is_folder && text_starts(event->name, DRAFT_PREFIX))
        note_upload(tree, event);
    if (is_hidden(tree, event->name, name) ||
        ((event->mask & IN_MOVED_TO) && report_upload(tree, event->cookie, name)))
        return;
    enum file_event_type type = type_of(event->mask);
    report(tree, type, name, is_folder);
    if (!is_folder || !tree->recursive)
        return;
    if (type == FILE_EVENT_RENAMED)
        unwatch_from(tree, name);
    /* A change of mode may be what lets the user in. */
    else if (type == FILE_EVENT_CREATED || type == FILE_EVENT_CHMOD)
        extend(tree, name, true);
}

static void handle(struct folder_tree *tree, const struct inotify_event *event)
{
    struct watched_folder *folder = find(tree, event->wd);
    if (event->mask & IN_Q_OVERFLOW) {
        recover_from_overflow(tree);
    } else if (folder && event->len) {
        handle_entry(tree, event, folder->name);
    } else if (folder && !*folder->name) {
        enum file_event_type type = type_of(event->mask);
        report(tree, type, ".", true);
        if (type != FILE_EVENT_CHMOD)
            unwatch_from(tree, "");
    } else if (folder && (event->mask & IN_IGNORED)) {
        forget(tree, folder);
    }
}

/* The kernel says nothing if a folder above moves, nor of a removal while someone is inside. */
static void check_root(struct folder_tree *tree)
{
    int descriptor = inotify_add_watch(tree->fd, tree->root, WANTED_EVENTS);
    bool gone = descriptor < 0 && (errno == ENOENT || errno == ENOTDIR);
    if (descriptor == tree->root_descriptor || (descriptor < 0 && !gone))
        return;
    if (!tree_is_lost(tree)) {
        report(tree, FILE_EVENT_REMOVED, ".", true);
        unwatch_from(tree, "");
    }
    if (!gone) {
        report(tree, FILE_EVENT_CREATED, ".", true);
        extend(tree, "", true);
    }
}

static int bytes_waiting(const struct folder_tree *tree)
{
    int size = 0;
    return ioctl(tree->fd, FIONREAD, &size) == 0 ? size : 0;
}

void tree_catch_up(struct folder_tree *tree)
{
    static _Alignas(struct inotify_event) char events[READ_SIZE];
    int64_t now_ns = clock_wall_ns();
    /* Only what is there now, so that an endless writer cannot keep us here. */
    ssize_t got = 0;
    for (ssize_t left = bytes_waiting(tree); left > 0; left -= got) {
        if ((got = read(tree->fd, events, sizeof(events))) <= 0)
            break;
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *event = (const void *)(events + at);
            handle(tree, event);
            at += (ssize_t)(sizeof(*event) + event->len);
        }
    }
    /* Events that wait may tell what became of the root. */
    if (!bytes_waiting(tree))
        check_root(tree);
    tree->caught_up_at_ns = now_ns;
}
