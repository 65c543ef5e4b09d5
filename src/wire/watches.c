/* The host's side of watches.h and changes.h. */
#include "wire/watches.h"

#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "wire/files_call.h"
#include "wire/watches_decode.h"

static bool call(int fd, struct buf *request, struct wire_inbox *inbox, struct wire_message *reply,
                 struct wait wait, struct error *err)
{
    return files_send(fd, request, wait, err) && files_receive(fd, inbox, reply, wait, err);
}

static bool begin_watch(struct buf *out, uint16_t type, const struct file_place *place,
                        const struct folder_watch_request *request, struct error *err)
{
    if (!files_begin(out, type, place, err))
        return false;
    wire_put_number(out, WATCH_TAG_RECURSIVE, request->recursive);
    wire_put_number(out, WATCH_TAG_WITH_INFO, request->with_info);
    return true;
}

void folder_watch_free(struct folder_watch *watch)
{
    wire_inbox_free(&watch->inbox);
}

bool folder_watch_begin(int fd, const struct file_place *place,
                        const struct folder_watch_request *request, struct folder_watch *out,
                        struct wait wait, struct error *err)
{
    autobuf struct buf frame = {0};
    struct wire_message reply;
    out->fd = fd;
    return begin_watch(&frame, AGENT_WATCH, place, request, err) &&
           call(fd, &frame, &out->inbox, &reply, wait, err) && files_decode_reply(&reply, err);
}

bool folder_watch_next(struct folder_watch *watch, struct file_event *out, struct wait wait,
                       struct error *err)
{
    struct wire_message message;
    /* Unlike a transfer, a watch may be silent for any time. */
    while (!files_receive(watch->fd, &watch->inbox, &message, wait, err))
        if (err->kind != ERR_TIMEOUT || clock_steady_ms() >= wait.deadline_ms)
            return false;
    return watch_decode_event(&message, out, &watch->info, err);
}

bool watcher_create(int fd, const struct file_place *place,
                    const struct folder_watch_request *request, char id[WATCHER_ID_SIZE],
                    struct wait wait, struct error *err)
{
    uint8_t random[WATCHER_ID_SIZE / 2];
    random_fill(random, sizeof(random));
    text_hex(id, random, sizeof(random));
    autobuf struct buf frame = {0};
    if (!begin_watch(&frame, AGENT_WATCHER_CREATE, place, request, err))
        return false;
    wire_put_text(&frame, WATCH_TAG_WATCHER_ID, id);
    return files_call(fd, &frame, wait, err);
}

static bool begin_about_watcher(struct buf *out, uint16_t type, const char *id, struct error *err)
{
    if (strlen(id) >= WATCHER_ID_SIZE)
        return fail(err, ERR_NOT_FOUND, "the watcher was not found");
    wire_begin(out, type);
    wire_put_text(out, WATCH_TAG_WATCHER_ID, id);
    return true;
}

/* What an answer may still hold. */
struct allowance {
    size_t count, size;
};

static bool spend(struct allowance *left, const struct wire_message *message, struct error *err)
{
    if (!left->count || message->fields.size > left->size)
        return fail(err, ERR_PROTOCOL, "the guest listed more than it may keep");
    left->count--;
    left->size -= message->fields.size;
    return true;
}

bool watcher_drain(int fd, const char *id, file_event_visitor *visit, void *context,
                   struct wait wait, struct error *err)
{
    autobuf struct buf frame = {0};
    if (!begin_about_watcher(&frame, AGENT_WATCHER_DRAIN, id, err) ||
        !files_send(fd, &frame, wait, err))
        return false;
    autoinbox struct wire_inbox inbox = {0};
    struct allowance left = {WATCHER_EVENTS_MAX, WATCHER_EVENTS_MAX_SIZE};
    for (struct wire_message message; files_receive(fd, &inbox, &message, wait, err);) {
        if (message.type != AGENT_FILE_EVENT)
            return files_decode_reply(&message, err);
        struct file_event event;
        struct file_info info;
        if (!spend(&left, &message, err) || !watch_decode_event(&message, &event, &info, err))
            return false;
        visit(context, &event);
    }
    return false;
}

bool watcher_remove(int fd, const char *id, struct wait wait, struct error *err)
{
    autobuf struct buf frame = {0};
    return begin_about_watcher(&frame, AGENT_WATCHER_REMOVE, id, err) &&
           files_call(fd, &frame, wait, err);
}

static bool put_list(struct buf *out, uint16_t tag, const char *const *texts, struct error *err)
{
    for (; texts && *texts; texts++)
        if (!files_put_path(out, tag, *texts, err))
            return false;
    return true;
}

bool changes_enable(int fd, const struct file_place *place, const struct change_tracking *tracking,
                    struct change_status *out, struct wait wait, struct error *err)
{
    autobuf struct buf frame = {0};
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message reply;
    return files_begin(&frame, AGENT_CHANGES_ENABLE, place, err) &&
           put_list(&frame, WATCH_TAG_ROOT, tracking->roots, err) &&
           put_list(&frame, WATCH_TAG_INCLUDE, tracking->include_globs, err) &&
           put_list(&frame, WATCH_TAG_EXCLUDE, tracking->exclude_globs, err) &&
           call(fd, &frame, &inbox, &reply, wait, err) && watch_decode_status(&reply, out, err);
}

bool changes_disable(int fd, struct wait wait, struct error *err)
{
    autobuf struct buf frame = {0};
    wire_begin(&frame, AGENT_CHANGES_DISABLE);
    return files_call(fd, &frame, wait, err);
}

bool changes_list(int fd, const struct change_query *query, file_change_visitor *visit,
                  void *context, struct change_status *out, struct wait wait, struct error *err)
{
    autobuf struct buf frame = {0};
    wire_begin(&frame, AGENT_CHANGES_LIST);
    wire_put_number(&frame, WATCH_TAG_AFTER_NS, (uint64_t)query->after_ns);
    wire_put_number(&frame, WATCH_TAG_WINDOW_NS, (uint64_t)query->window_ns);
    if (!files_send(fd, &frame, wait, err))
        return false;
    autoinbox struct wire_inbox inbox = {0};
    struct allowance left = {CHANGES_MAX, CHANGES_MAX_SIZE};
    for (struct wire_message message; files_receive(fd, &inbox, &message, wait, err);) {
        if (message.type != AGENT_CHANGE)
            return watch_decode_status(&message, out, err);
        struct file_change change;
        if (!spend(&left, &message, err) || !watch_decode_change(&message, &change, err))
            return false;
        visit(context, &change);
    }
    return false;
}
