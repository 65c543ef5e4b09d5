#include "wire/files_call.h"

#include "base/clock.h"
#include "wire/agent_call.h"

#include <string.h>

bool files_put_path(struct buf *out, uint16_t tag, const char *path, struct error *err)
{
    if (path && strlen(path) > GUEST_PATH_MAX_SIZE)
        return fail(err, ERR_INVALID, "a path or a user's name has at most %d bytes",
                    GUEST_PATH_MAX_SIZE);
    wire_put_text(out, tag, path);
    return true;
}

bool files_begin(struct buf *out, uint16_t type, const struct file_place *place, struct error *err)
{
    wire_begin(out, type);
    wire_put_number(out, FILE_TAG_PRIVILEGED, place->privileged);
    return files_put_path(out, FILE_TAG_PATH, place->path ? place->path : "", err) &&
           files_put_path(out, FILE_TAG_USER, place->user, err) &&
           files_put_path(out, FILE_TAG_WORKDIR, place->workdir, err);
}

bool files_send(int fd, struct buf *request, struct wait wait, struct error *err)
{
    return agent_send(fd, request, wait_within(wait, TRANSFER_STALL_MS), err);
}

bool files_await(int fd, struct wait wait, struct error *err)
{
    if (clock_steady_ms() > wait.deadline_ms)
        return fail(err, ERR_TIMEOUT, "timed out");
    return wait_fd(fd, POLLIN, wait_within(wait, TRANSFER_STALL_MS), err);
}

bool files_receive(int fd, struct wire_inbox *inbox, struct wire_message *out, struct wait wait,
                   struct error *err)
{
    return (!inbox_needs_bytes(inbox) || files_await(fd, wait, err)) &&
           wire_read(fd, inbox, out, wait_within(wait, TRANSFER_STALL_MS), err);
}

bool files_call(int fd, struct buf *request, struct wait wait, struct error *err)
{
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message reply;
    return files_send(fd, request, wait, err) && files_receive(fd, &inbox, &reply, wait, err) &&
           files_decode_reply(&reply, err);
}

bool files_receive_news(int fd, struct wire_inbox *inbox, struct wire_message *out,
                        struct wait wait, struct error *err)
{
    while (files_receive(fd, inbox, out, wait, err))
        if (out->type != FILE_BUSY)
            return true;
    return false;
}

bool files_receive_info(int fd, struct wire_inbox *inbox, const struct file_visitor *visitor,
                        struct wait wait, struct error *err)
{
    struct wire_message message;
    struct file_info info;
    if (!files_receive_news(fd, inbox, &message, wait, err) ||
        !files_decode_type(&message, FILE_INFO, err) || !files_decode_info(&message, &info, err))
        return false;
    if (visitor && visitor->visit)
        visitor->visit(visitor->context, &info);
    return files_receive(fd, inbox, &message, wait, err) && files_decode_reply(&message, err);
}
