/* The input is a Content-Type, a line feed and a body. How the body is cut must not matter. */
#include "fuzz.h"

#include "base/text.h"
#include "http/multipart.h"

enum {
    HELD_MAX_SIZE = MULTIPART_HEAD_MAX_SIZE
};

/* Writes down all that the parser says. False unless the body is a whole form. */
static bool transcribe(const char *type, struct slice body, size_t piece_size, struct buf *out)
{
    automultipart struct multipart parser = {0};
    struct multipart_event event;
    struct error err;
    if (!multipart_start(&parser, type, &err))
        return false;
    for (bool in_part = false; multipart_next(&parser, &event, &err);) {
        if (in_part != (event.type == MULTIPART_DATA || event.type == MULTIPART_PART_END) &&
            event.type != MULTIPART_HUNGRY)
            abort();
        if (event.type == MULTIPART_PART || event.type == MULTIPART_PART_END) {
            in_part = !in_part;
            buf_printf(out, "<%s|%s>", in_part ? event.name : "", in_part ? event.filename : "");
        }
        buf_append(out, event.data.data, event.data.size);
        if (event.type != MULTIPART_HUNGRY)
            continue;
        if (parser.input.size - parser.used > HELD_MAX_SIZE)
            abort();
        if (!body.size)
            return parser.state == MULTIPART_IN_EPILOGUE;
        size_t size = MIN_OF(body.size, piece_size);
        multipart_feed(&parser, (struct slice){body.data, size});
        body = (struct slice){body.data + size, body.size - size};
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = size ? memchr(data, '\n', size) : NULL;
    if (!end)
        return 0;
    autofree char *type = must_strndup((const char *)data, (size_t)(end - data));
    const struct slice body = {end + 1, size - (size_t)(end + 1 - data)};
    autobuf struct buf whole = {0};
    autobuf struct buf cut = {0};
    bool valid = transcribe(type, body, SIZE_MAX, &whole);
    if (transcribe(type, body, 1 + size % 7, &cut) != valid ||
        (valid && (whole.size != cut.size || memcmp(whole.data, cut.data, cut.size) != 0)))
        abort();
    return 0;
}
