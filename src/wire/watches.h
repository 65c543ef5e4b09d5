/* Changes in a guest's folders. As in files.h; watching what is no folder is ERR_INVALID. */
#pragma once

#include "wire/files.h"

enum {
    WATCHER_ID_SIZE = 33
};

/* These numbers live on in snapshots: only append. */
enum file_event_type {
    FILE_EVENT_CREATED,
    FILE_EVENT_MODIFIED,
    FILE_EVENT_REMOVED,
    FILE_EVENT_RENAMED, /* under its old name; the new one is created */
    FILE_EVENT_CHMOD,
    FILE_EVENT_OVERFLOW, /* events were lost; it has no name */
};

/* Valid until the next event. */
struct file_event {
    enum file_event_type type;
    struct slice name;            /* relative to the folder, which is itself "." */
    struct slice path;            /* absolute */
    const struct file_info *info; /* if that was asked for, and the file is still there */
};

struct folder_watch_request {
    bool recursive, with_info;
};

/* Start from {0}. It lasts as long as its connection. */
struct folder_watch {
    int fd; /* borrowed */
    struct wire_inbox inbox;
    struct file_info info;
};

#define autofolderwatch __attribute__((cleanup(folder_watch_free)))
void folder_watch_free(struct folder_watch *watch);
/* Nothing that happens after this returns is missed. */
MUST_USE bool folder_watch_begin(int fd, const struct file_place *place,
                                 const struct folder_watch_request *request,
                                 struct folder_watch *out, struct wait wait, struct error *err);
/* As process_next: ERR_TIMEOUT can be repeated, and only after that does `fd` tell of more. */
MUST_USE bool folder_watch_next(struct folder_watch *watch, struct file_event *out,
                                struct wait wait, struct error *err);

/* A watcher is a watch that lives in the agent and is asked for its events. */
typedef void file_event_visitor(void *context, const struct file_event *event);

MUST_USE bool watcher_create(int fd, const struct file_place *place,
                             const struct folder_watch_request *request, char id[WATCHER_ID_SIZE],
                             struct wait wait, struct error *err);
/* Gives the events since the last call. An unknown id is ERR_NOT_FOUND, here and below. */
MUST_USE bool watcher_drain(int fd, const char *id, file_event_visitor *visit, void *context,
                            struct wait wait, struct error *err);
MUST_USE bool watcher_remove(int fd, const char *id, struct wait wait, struct error *err);
