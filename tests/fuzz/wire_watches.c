/* The input is all that a guest sends. Each call about watches reads it, and keeps its promises. */
#include "fuzz.h"

#include "wire/changes.h"

#include <string.h>
#include <sys/socket.h>

enum {
    INPUT_MAX_SIZE = 64 * KIB, /* fits a socket's buffer */
    WAIT_MS = 10000,
};

static const struct file_place place = {.path = "/"};

static void assume(bool promise)
{
    if (!promise)
        abort();
}

static void check_path(struct slice path, bool absolute)
{
    assume(path.size && path.size <= GUEST_PATH_MAX_SIZE && !memchr(path.data, 0, path.size));
    assume((path.data[0] == '/') == absolute);
}

static void check_event(void *unused, const struct file_event *event)
{
    (void)unused;
    assume(event->type <= FILE_EVENT_OVERFLOW);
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
    assume(change->types && change->types < 1U << FILE_EVENT_OVERFLOW && change->at_ns > 0);
}

static bool stream(int fd, struct error *err)
{
    autofolderwatch struct folder_watch watch = {0};
    if (folder_watch_begin(fd, &place, &(struct folder_watch_request){0}, &watch, wait_for(WAIT_MS),
                           err))
        for (struct file_event event; folder_watch_next(&watch, &event, wait_for(WAIT_MS), err);)
            check_event(NULL, &event);
    return false;
}

static bool drain(int fd, struct error *err)
{
    return watcher_drain(fd, "a", check_event, NULL, wait_for(WAIT_MS), err);
}

static bool list(int fd, struct error *err)
{
    struct change_status status;
    if (!changes_list(fd, &(struct change_query){0}, check_change, NULL, &status, wait_for(WAIT_MS),
                      err))
        return false;
    assume(status.enabled ? status.observed_since_ns > 0 && status.cursor_ns > 0
                          : !status.cursor_ns && !status.overflowed);
    return true;
}

static void try_call(bool (*call)(int, struct error *), struct slice from_guest)
{
    int ends[2];
    struct error err = {0};
    assume(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    assume(write(ends[1], from_guest.data, from_guest.size) == (ssize_t)from_guest.size);
    shutdown(ends[1], SHUT_WR);
    assume(call(ends[0], &err) ||
           (err.kind && err.kind != ERR_TIMEOUT && err.kind != ERR_CANCELED));
    close(ends[0]);
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct slice from_guest = {data, MIN_OF(size, (size_t)INPUT_MAX_SIZE)};
    try_call(stream, from_guest);
    try_call(drain, from_guest);
    try_call(list, from_guest);
    return 0;
}
