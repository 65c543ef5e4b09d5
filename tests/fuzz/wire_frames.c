/* Whatever wire_parse accepts is written back as the same bytes. */
#include "fuzz.h"

#include "base/text.h"
#include "wire/wire.h"

static void check_message(const struct wire_message *message, struct slice original)
{
    autobuf struct buf copy = {0};
    size_t start = wire_begin(&copy, message->type);
    struct reader fields = rd_start(message->fields);
    for (struct wire_field field; wire_next(&fields, &field);)
        wire_put_bytes(&copy, field.tag, field.value);
    wire_end(&copy, start);
    if (copy.size != original.size || memcmp(copy.data, original.data, copy.size) != 0)
        abort();

    char text[16];
    if (wire_text(message, TAG_ERROR_TEXT, text, sizeof(text)) &&
        strlen(text) != wire_bytes(message, TAG_ERROR_TEXT).size)
        abort();
    struct error err;
    if (!wire_expect(message, WIRE_OK, &err) &&
        (err.kind == ERR_NONE || err.kind >= ERR_KIND_COUNT || strpbrk(err.text, "\r\n\x1b") ||
         !utf8_valid(text_slice(err.text))))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct wire_message message;
    struct error err;
    size_t used = 0;
    while (size && wire_parse((struct slice){data, size}, &message, &used, &err) && used) {
        check_message(&message, (struct slice){data, used});
        data += used;
        size -= used;
    }
    return 0;
}
