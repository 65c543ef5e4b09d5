#include "api/data/frame.h"

#include "base/base64.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    SIGNAL_MAX = 64
};

static const char *const type_names[FRAME_UNKNOWN] = {
    [FRAME_ATTACH] = "attach", [FRAME_INPUT] = "input",   [FRAME_CLOSE_STDIN] = "close_stdin",
    [FRAME_SIGNAL] = "signal", [FRAME_RESIZE] = "resize", [FRAME_HEARTBEAT] = "heartbeat",
    [FRAME_CLOSE] = "close",
};

void frame_free(struct frame *frame)
{
    buf_free(&frame->data);
}

static bool read_integer(const json_t *object, const char *key, int64_t min, int64_t max,
                         int64_t *out, struct error *err)
{
    const json_t *value = json_object_get(object, key);
    *out = json_integer_value(value);
    return (json_is_integer(value) && *out >= min && *out <= max) ||
           fail(err, ERR_INVALID, "%s must be an integer from %" PRId64 " to %" PRId64, key, min,
                max);
}

static bool read_string(const json_t *object, const char *key, struct slice *out, struct error *err)
{
    const json_t *value = json_object_get(object, key);
    *out = (struct slice){(const uint8_t *)json_string_value(value), json_string_length(value)};
    return (out->data && !memchr(out->data, 0, out->size)) ||
           fail(err, ERR_INVALID, "%s must be a string without NUL", key);
}

static bool read_fields(const json_t *object, struct frame *out, struct error *err)
{
    struct slice text;
    int64_t first = 0, second = 0;
    switch (out->type) {
    case FRAME_ATTACH:
        if (!read_string(object, "token", &text, err))
            return false;
        buf_append(&out->data, text.data, text.size);
        return true;
    case FRAME_INPUT:
        return read_string(object, "data_base64", &text, err) &&
               (base64_decode(&out->data, text) ||
                fail(err, ERR_INVALID, "data_base64 must be standard, padded base64"));
    case FRAME_SIGNAL:
        if (!read_integer(object, "signal", 1, SIGNAL_MAX, &first, err))
            return false;
        out->signal = (int)first;
        return true;
    case FRAME_RESIZE:
        if (!read_integer(object, "cols", 1, UINT16_MAX, &first, err) ||
            !read_integer(object, "rows", 1, UINT16_MAX, &second, err))
            return false;
        out->cols = (uint16_t)first;
        out->rows = (uint16_t)second;
        return true;
    case FRAME_UNKNOWN:
        return fail(err, ERR_INVALID, "this type of frame is unknown");
    default:
        return true;
    }
}

bool frame_parse(struct slice text, struct frame *out, struct error *err)
{
    *out = (struct frame){.type = FRAME_UNKNOWN};
    json_auto_t *object = NULL;
    struct slice name;
    if (!json_parse(text, &object, err) || !read_string(object, "type", &name, err))
        return false;
    for (enum frame_type type = 0; type < FRAME_UNKNOWN; type++)
        if (text_equal((const char *)name.data, type_names[type]))
            out->type = type;
    if (json_object_get(object, "seq") &&
        !read_integer(object, "seq", 0, INT64_MAX, &out->seq, err))
        return false;
    return read_fields(object, out, err);
}
