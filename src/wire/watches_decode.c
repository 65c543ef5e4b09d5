#include "wire/watches_decode.h"

#include "wire/files_decode.h"

#include <string.h>

static bool take_path(const struct wire_message *message, uint16_t tag, bool absolute,
                      struct slice *out)
{
    *out = wire_bytes(message, tag);
    return out->size && out->size <= GUEST_PATH_MAX_SIZE && !memchr(out->data, 0, out->size) &&
           (out->data[0] == '/') == absolute;
}

static bool take_time(const struct wire_message *message, uint16_t tag, int64_t *out)
{
    *out = (int64_t)wire_number(message, tag);
    return *out > 0;
}

bool watch_decode_event(const struct wire_message *message, struct file_event *out,
                        struct file_info *info, struct error *err)
{
    if (!files_decode_type(message, AGENT_FILE_EVENT, err))
        return false;
    uint64_t type = wire_number(message, WATCH_TAG_TYPE);
    *out = (struct file_event){.type = FILE_EVENT_OVERFLOW};
    if (type == FILE_EVENT_OVERFLOW)
        return true;
    if (type > FILE_EVENT_OVERFLOW || !take_path(message, WATCH_TAG_NAME, false, &out->name) ||
        !take_path(message, WATCH_TAG_PATH, true, &out->path))
        return fail(err, ERR_PROTOCOL, "the guest sent an impossible file event");
    out->type = (enum file_event_type)type;
    if (!wire_has(message, FILE_TAG_PATH))
        return true;
    out->info = info;
    return files_decode_info(message, info, err);
}

bool watch_decode_change(const struct wire_message *message, struct file_change *out,
                         struct error *err)
{
    uint64_t types = wire_number(message, WATCH_TAG_TYPES);
    out->types = (uint32_t)types;
    return (types && types < 1U << FILE_EVENT_OVERFLOW &&
            take_path(message, WATCH_TAG_ROOT, true, &out->root) &&
            take_path(message, WATCH_TAG_NAME, false, &out->name) &&
            take_time(message, WATCH_TAG_AT_NS, &out->at_ns)) ||
           fail(err, ERR_PROTOCOL, "the guest sent an impossible change");
}

bool watch_decode_status(const struct wire_message *message, struct change_status *out,
                         struct error *err)
{
    *out = (struct change_status){.enabled = wire_has(message, WATCH_TAG_OBSERVED_SINCE_NS)};
    if (!files_decode_reply(message, err))
        return false;
    out->overflowed = out->enabled && wire_number(message, WATCH_TAG_OVERFLOWED);
    return !out->enabled ||
           (take_time(message, WATCH_TAG_OBSERVED_SINCE_NS, &out->observed_since_ns) &&
            take_time(message, WATCH_TAG_RETAINED_SINCE_NS, &out->retained_since_ns) &&
            take_time(message, WATCH_TAG_CURSOR_NS, &out->cursor_ns)) ||
           fail(err, ERR_PROTOCOL, "the guest sent an impossible time");
}
