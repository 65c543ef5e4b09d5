/* Our readers of text, against jansson's idea of UTF-8 and libc's of numbers. */
#include "fuzz.h"

#include "base/id.h"
#include "base/json.h"
#include "base/text.h"

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_utf8(struct slice bytes)
{
    json_auto_t *string = json_stringn(bytes.size ? (const char *)bytes.data : "", bytes.size);
    require(utf8_valid(bytes) == (string != NULL));
    json_auto_t *repaired = json_repaired_string(bytes);
    json_auto_t *checked = json_stringn(json_string_value(repaired), json_string_length(repaired));
    require(checked && (!string || json_equal(string, checked)));
}

static void check_printable(struct slice bytes)
{
    size_t room = 1 + bytes.size * 3 / 4;
    autofree char *line = must_alloc(room);
    text_printable(line, room, bytes.data, bytes.size);
    require(utf8_valid(text_slice(line)));
    for (const uint8_t *at = (const uint8_t *)line; *at; at++)
        require(*at >= ' ' && *at != 0x7f && (*at != 0xc2 || at[1] >= 0xa0));
}

static void check_number(const char *text)
{
    errno = 0;
    uint64_t expected = strtoull(text, NULL, 10);
    bool valid = *text && !errno && !text[strspn(text, "0123456789")];
    uint64_t value = 0;
    require(text_to_number(text, UINT64_MAX, &value) == valid);
    require(!valid || value == expected);
    require(text_to_number(text, 65535, &value) == (valid && expected <= 65535));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_utf8((struct slice){data, size});
    check_printable((struct slice){data, size});
    autofree char *text = must_strndup((const char *)data, size);
    check_number(text);
    require(!id_valid(text, "op_") || strspn(text + 3, "0123456789abcdef-") == 36);
    return 0;
}
