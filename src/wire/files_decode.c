#include "wire/files_decode.h"

#include "wire/agent_decode.h"

#include <string.h>

static bool impossible(struct error *err, const char *what)
{
    return fail(err, ERR_PROTOCOL, "the guest sent an impossible %s", what);
}

bool files_decode_reply(const struct wire_message *message, struct error *err)
{
    if (agent_decode_reply(message, err))
        return true;
    if (message->type != WIRE_ERROR)
        return false;
    uint64_t sys = wire_number(message, FILE_TAG_ERRNO);
    if (wire_number(message, TAG_ERROR_KIND) == ERR_CONFLICT)
        err->kind = ERR_CONFLICT;
    if ((sys == EUSERS && err->kind == ERR_INVALID) || (sys == E2BIG && err->kind == ERR_LIMIT))
        err->sys = (int)sys;
    return false;
}

bool files_decode_type(const struct wire_message *message, uint16_t type, struct error *err)
{
    return message->type == type ||
           (files_decode_reply(message, err) &&
            fail(err, ERR_PROTOCOL, "the guest ended its answer too early"));
}

static bool take_text(const struct wire_message *message, uint16_t tag, size_t max_size,
                      struct slice *out)
{
    *out = wire_bytes(message, tag);
    return !out->size || (out->size <= max_size && !memchr(out->data, 0, out->size));
}

static bool take_small(const struct wire_message *message, uint16_t tag, uint32_t max,
                       uint32_t *out)
{
    uint64_t number = wire_number(message, tag);
    *out = (uint32_t)number;
    return number <= max;
}

static bool are_pairs(struct slice attributes)
{
    if (attributes.size > FILE_ATTRIBUTES_MAX_SIZE)
        return false;
    size_t strings = 0;
    for (size_t i = 0; i < attributes.size; i++)
        strings += !attributes.data[i];
    return !attributes.size || (strings % 2 == 0 && !attributes.data[attributes.size - 1]);
}

bool files_decode_info(const struct wire_message *message, struct file_info *out, struct error *err)
{
    *out = (struct file_info){
        .size = wire_number(message, FILE_TAG_SIZE),
        .link_count = wire_number(message, FILE_TAG_LINK_COUNT),
        .modified_ns = (int64_t)wire_number(message, FILE_TAG_MODIFIED_NS),
        .attributes = wire_bytes(message, FILE_TAG_ATTRIBUTES),
    };
    if (!take_text(message, FILE_TAG_PATH, GUEST_PATH_MAX_SIZE, &out->path) || !out->path.size ||
        out->path.data[0] != '/' ||
        !take_text(message, FILE_TAG_LINK_TEXT, GUEST_PATH_MAX_SIZE, &out->link_text) ||
        !take_text(message, FILE_TAG_LINK_RESOLVED, GUEST_PATH_MAX_SIZE, &out->link_resolved))
        return impossible(err, "path");
    if (!take_text(message, FILE_TAG_OWNER, FILE_OWNER_MAX_SIZE, &out->owner) ||
        !take_text(message, FILE_TAG_GROUP, FILE_OWNER_MAX_SIZE, &out->group) ||
        !take_small(message, FILE_TAG_UID, UINT32_MAX, &out->uid) ||
        !take_small(message, FILE_TAG_GID, UINT32_MAX, &out->gid))
        return impossible(err, "owner");
    uint32_t type = 0, target_type = 0;
    if (!take_small(message, FILE_TAG_TYPE, FILE_TYPE_LINK, &type) ||
        !take_small(message, FILE_TAG_TARGET_TYPE, FILE_TYPE_FOLDER, &target_type) ||
        !take_small(message, FILE_TAG_MODE, FILE_MODE_BITS, &out->mode) ||
        !take_small(message, FILE_TAG_TARGET_MODE, FILE_MODE_BITS, &out->target_mode))
        return impossible(err, "file type or mode");
    out->type = (enum file_type)type;
    out->target_type = (enum file_type)target_type;
    if (out->size > INT64_MAX || out->link_count > INT64_MAX)
        return impossible(err, "file size");
    return are_pairs(out->attributes) || impossible(err, "list of attributes");
}

bool files_decode_opened(const struct wire_message *message, const struct download_request *request,
                         struct download *out, struct error *err)
{
    if (!files_decode_type(message, FILE_OPENED, err))
        return false;
    out->modified_ns = (int64_t)wire_number(message, FILE_TAG_MODIFIED_NS);
    out->sized = wire_has(message, FILE_TAG_SIZE);
    out->file_size = wire_number(message, FILE_TAG_SIZE);
    if (out->file_size > INT64_MAX || (out->sized && request->tar))
        return impossible(err, "file size");
    const struct file_span span = file_span_of(request->offset, request->length, out->file_size);
    out->offset = out->sized ? span.offset : (uint64_t)MAX_OF(request->offset, 0);
    out->size = span.size;
    if (out->sized)
        out->allowance = span.size;
    else
        out->allowance = request->length && !request->tar ? request->length : UINT64_MAX;
    return true;
}

bool files_decode_progress(const struct wire_message *message, struct download *download,
                           struct error *err)
{
    if (message->type != FILE_CHUNK) {
        download->ended = files_decode_reply(message, err) &&
                          (!download->sized || !download->allowance ||
                           fail(err, ERR_PROTOCOL, "the guest sent less than it announced"));
        return download->ended;
    }
    uint64_t size = wire_number(message, FILE_TAG_SIZE);
    if (!size || size > download->allowance)
        return impossible(err, "piece of a file");
    download->allowance -= size;
    download->chunk_left = size;
    return true;
}
