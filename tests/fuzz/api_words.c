/* The small text formats of a request: durations, template references and cursors. */
#include "fuzz.h"

#include "api/cursor.h"
#include "api/duration.h"
#include "base/text.h"
#include "control/template.h"

static void try_reference(const char *text)
{
    struct template_reference parts;
    struct error err;
    if (template_parse_reference(text, &parts, &err) &&
        (!parts.name[0] || !text_starts(text, parts.name) ||
         !parts.tag[0] == !parts.digest_prefix[0] || strlen(text) >= TEMPLATE_REFERENCE_SIZE))
        abort();
}

static void try_cursor(const char *text)
{
    char key[ID_SIZE];
    struct error err;
    if (cursor_decode(text, "list", key, sizeof(key), &err) &&
        cursor_decode(text, "other", key, sizeof(key), &err))
        abort();
    autobuf struct buf cursor = {0};
    cursor_encode(&cursor, "list", text);
    bool decoded = cursor_decode(buf_text(&cursor), "list", key, sizeof(key), &err);
    if (decoded != (strlen(text) < sizeof(key)) || (decoded && !text_equal(key, text)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup((const char *)data, size);
    uint64_t ms = 0;
    struct error err;
    if (duration_parse(text, &ms, &err) && (ms == 0 || ms > INT64_MAX / 2))
        abort();
    try_reference(text);
    try_cursor(text);
    return 0;
}
