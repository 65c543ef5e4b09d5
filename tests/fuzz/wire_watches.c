/* The input is all that a guest sends. Each call about watches reads it, and keeps its promises. */
#include "fake_guest.h"
#include "fuzz.h"

#include "wire/changes.h"

#include <string.h>

static const struct file_place place = {.path = "/"};

static void check_path(struct slice path, bool absolute)
{
    require(path.size && path.size <= GUEST_PATH_MAX_SIZE && !memchr(path.data, 0, path.size));
    require((path.data[0] == '/') == absolute);
}

static void check_event(void *unused, const struct file_event *event)
{
    (void)unused;
    require(event->type <= FILE_EVENT_OVERFLOW);
    if (event->type == FILE_EVENT_OVERFLOW)
        return;
    check_path(event->name, false);
    check_path(event->path, true);
    if (event->info)
        check_path(event->info->path, true);
}

static void check_change(void *unused, const struct file_change *change)
{
    (void)unused;
    check_path(change->root, true);
    check_path(change->name, false);
    require(change->types && change->types < 1U << FILE_EVENT_OVERFLOW && change->at_ns > 0);
}

static bool stream(int fd, struct wait wait, struct error *err)
{
    autofolderwatch struct folder_watch watch = {0};
    if (folder_watch_begin(fd, &place, &(struct folder_watch_request){0}, &watch, wait, err))
        for (struct file_event event; folder_watch_next(&watch, &event, wait, err);)
            check_event(NULL, &event);
    return false;
}

static bool drain(int fd, struct wait wait, struct error *err)
{
    return watcher_drain(fd, "a", check_event, NULL, wait, err);
}

static bool list(int fd, struct wait wait, struct error *err)
{
    struct change_status status;
    if (!changes_list(fd, &(struct change_query){0}, check_change, NULL, &status, wait, err))
        return false;
    require(status.enabled ? status.observed_since_ns > 0 && status.cursor_ns > 0
                           : !status.cursor_ns && !status.overflowed);
    return true;
}

static bool create(int fd, struct wait wait, struct error *err)
{
    char id[WATCHER_ID_SIZE];
    return watcher_create(fd, &place, &(struct folder_watch_request){0}, id, wait, err);
}

static bool remove_watcher(int fd, struct wait wait, struct error *err)
{
    return watcher_remove(fd, "a", wait, err);
}

static bool enable(int fd, struct wait wait, struct error *err)
{
    struct change_status status;
    return changes_enable(fd, &place, &(struct change_tracking){0}, &status, wait, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static host_call *const calls[] = {stream, create, drain,          remove_watcher,
                                       enable, list,   changes_disable};
    answer_and_hang_up(calls, COUNT_OF(calls), (struct slice){data, size});
    return 0;
}
