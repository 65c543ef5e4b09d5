#include "wire/files_call.h"

enum {
    /* All of a listing's messages may take this, or that for each entry that it may have. */
    LISTING_ALLOWANCE = 16 * MIB,
    LISTING_ALLOWANCE_PER_ENTRY = KIB,
    /* The agent is silent while it removes a tree, which may be a large one. */
    REMOVAL_MAX_MS = 10 * 60 * 1000,
};

static bool ask_for_info(int fd, struct buf *request, const struct file_visitor *visitor,
                         struct wait wait, struct error *err)
{
    autoinbox struct wire_inbox inbox = {0};
    return files_send(fd, request, wait, err) && files_receive_info(fd, &inbox, visitor, wait, err);
}

bool guest_stat(int fd, const struct file_place *place, const struct file_visitor *visitor,
                struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    return files_begin(&request, FILE_STAT, place, err) &&
           ask_for_info(fd, &request, visitor, wait, err);
}

static bool receive_listing(int fd, size_t limit, const struct file_visitor *visitor,
                            struct wait wait, struct error *err)
{
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message message;
    const size_t max_size = MAX_OF(limit * LISTING_ALLOWANCE_PER_ENTRY, (size_t)LISTING_ALLOWANCE);
    for (size_t count = 0, size = 0; files_receive(fd, &inbox, &message, wait, err); count++) {
        if (message.type != FILE_INFO)
            return files_decode_reply(&message, err);
        if (count == limit)
            return fail(err, ERR_PROTOCOL, "the guest listed more files than were asked for");
        size += message.fields.size;
        if (size > max_size) {
            error_set(err, ERR_LIMIT, "the listing is larger than %zu bytes", max_size);
            err->sys = E2BIG;
            return false;
        }
        struct file_info info;
        if (!files_decode_info(&message, &info, err))
            return false;
        if (visitor && visitor->visit)
            visitor->visit(visitor->context, &info);
    }
    return false;
}

bool guest_list(int fd, const struct file_place *place, uint32_t depth, size_t limit,
                const struct file_visitor *visitor, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    if (!files_begin(&request, FILE_LIST, place, err))
        return false;
    wire_put_number(&request, FILE_TAG_DEPTH, depth);
    wire_put_number(&request, FILE_TAG_LIMIT, limit);
    return files_send(fd, &request, wait, err) && receive_listing(fd, limit, visitor, wait, err);
}

bool guest_make_folder(int fd, const struct file_place *place, bool parents,
                       const struct file_visitor *visitor, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    if (!files_begin(&request, FILE_MAKE_FOLDER, place, err))
        return false;
    wire_put_number(&request, FILE_TAG_PARENTS, parents);
    return ask_for_info(fd, &request, visitor, wait, err);
}

bool guest_remove(int fd, const struct file_place *place, bool recursive, struct wait wait,
                  struct error *err)
{
    autobuf struct buf request = {0};
    if (!files_begin(&request, FILE_REMOVE, place, err))
        return false;
    wire_put_number(&request, FILE_TAG_RECURSIVE, recursive);
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message reply;
    return files_send(fd, &request, wait, err) &&
           wire_read(fd, &inbox, &reply, wait_within(wait, REMOVAL_MAX_MS), err) &&
           files_decode_reply(&reply, err);
}

bool guest_rename(int fd, const struct file_place *place, const char *new_path, bool parents,
                  const struct file_visitor *visitor, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    if (!files_begin(&request, FILE_RENAME, place, err))
        return false;
    wire_put_number(&request, FILE_TAG_PARENTS, parents);
    return files_put_path(&request, FILE_TAG_NEW_PATH, new_path, err) &&
           ask_for_info(fd, &request, visitor, wait, err);
}
