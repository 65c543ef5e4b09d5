#include "api/envd/message.h"

#include "base/base64.h"
#include "base/reader.h"
#include "base/text.h"

#include <ctype.h>

enum {
    FLAGS_WIDTH = 1,
    LENGTH_WIDTH = 4,
    /* A parsed value takes many times its text, so only base64 may make a message large. */
    LARGE_MESSAGE_SIZE = MIB,
    LARGE_MESSAGE_MAX_VALUES = 1024,
};

size_t envelope_begin(struct buf *out, uint8_t flags)
{
    buf_append_be(out, flags, FLAGS_WIDTH);
    buf_append_be(out, 0, LENGTH_WIDTH);
    return out->size;
}

void envelope_end(struct buf *out, size_t start)
{
    for (size_t i = 0; i < LENGTH_WIDTH; i++)
        out->data[start - 1 - i] = (uint8_t)((out->size - start) >> (8 * i));
}

bool envelope_take(struct slice *bytes, json_t **out, struct error *err)
{
    struct reader reader = rd_start(*bytes);
    uint64_t flags = rd_be(&reader, FLAGS_WIDTH);
    uint64_t size = rd_be(&reader, LENGTH_WIDTH);
    if (flags != ENVELOPE_DATA)
        return fail(err, ERR_INVALID, "a message must come uncompressed, in an envelope of flag 0");
    if (size > MESSAGE_MAX_SIZE)
        return fail(err, ERR_LIMIT, "a message is larger than %d bytes", MESSAGE_MAX_SIZE);
    struct slice text = rd_take(&reader, size);
    if (reader.bad)
        return true;
    *bytes = (struct slice){reader.at, reader.left};
    return message_parse(text, out, err);
}

static size_t count_values(struct slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
    return count;
}

bool message_parse(struct slice text, json_t **out, struct error *err)
{
    if (text.size > LARGE_MESSAGE_SIZE && count_values(text) > LARGE_MESSAGE_MAX_VALUES)
        return fail(err, ERR_LIMIT, "a message that is not input is larger than %d bytes",
                    LARGE_MESSAGE_SIZE);
    json_auto_t *message = NULL;
    if (!json_parse(text.size ? text : text_slice("{}"), &message, err))
        return false;
    if (!json_is_object(message))
        return fail(err, ERR_INVALID, "a message must be a JSON object");
    *out = json_incref(message);
    return true;
}

json_t *message_field(const json_t *message, const char *name)
{
    json_t *value = json_object_get(message, name);
    if (!value) {
        autobuf struct buf snake = {0};
        for (const char *at = name; *at; at++)
            buf_printf(&snake, isupper((uint8_t)*at) ? "_%c" : "%c", tolower((uint8_t)*at));
        value = json_object_get(message, buf_text(&snake));
    }
    return json_is_null(value) ? NULL : value;
}

bool message_object(const json_t *message, const char *name, json_t **out, struct error *err)
{
    json_t *value = message_field(message, name);
    if (json_is_object(value))
        *out = value;
    return !value || json_is_object(value) || fail(err, ERR_INVALID, "%s must be an object", name);
}

bool message_text(const json_t *message, const char *name, const char **out, struct error *err)
{
    const json_t *value = message_field(message, name);
    if (!value)
        return true;
    if (!json_is_text(value))
        return fail(err, ERR_INVALID, "%s must be a string without a NUL", name);
    *out = json_string_value(value);
    return true;
}

bool message_flag(const json_t *message, const char *name, bool *out, struct error *err)
{
    const json_t *value = message_field(message, name);
    if (json_is_boolean(value))
        *out = json_is_true(value);
    return !value || json_is_boolean(value) ||
           fail(err, ERR_INVALID, "%s must be true or false", name);
}

bool message_number(const json_t *message, const char *name, uint32_t max, uint32_t *out,
                    struct error *err)
{
    const json_t *value = message_field(message, name);
    if (!value)
        return true;
    uint64_t number = (uint64_t)json_integer_value(value);
    if (json_is_integer(value)
            ? number > max
            : !json_is_text(value) || !text_to_number(json_string_value(value), max, &number))
        return fail(err, ERR_INVALID, "%s must be a whole number from 0 to %u", name, max);
    *out = (uint32_t)number;
    return true;
}

bool message_bytes(const json_t *message, const char *name, struct buf *out, struct error *err)
{
    const char *text = "";
    if (!message_text(message, name, &text, err))
        return false;
    /* Protobuf also allows the alphabet for URLs, and leaving the padding out. */
    autobuf struct buf standard = {0};
    buf_append_text(&standard, text);
    for (uint8_t *at = standard.data; *at; at++)
        if (*at == '-' || *at == '_')
            *at = *at == '-' ? '+' : '/';
    while (standard.size % 4)
        buf_append_text(&standard, "=");
    return base64_decode(out, buf_slice(&standard)) ||
           fail(err, ERR_INVALID, "%s must be base64", name);
}
