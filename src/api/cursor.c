#include "api/cursor.h"

#include "base/base64.h"
#include "base/digest.h"
#include "base/text.h"

#define CURSOR_PREFIX "pc1_"

enum {
    CHECKSUM_DIGITS = 18
};

static void replace_bytes(struct buf *text, uint8_t from, uint8_t to)
{
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] == from)
            text->data[i] = to;
}

static void append_base64url(struct buf *out, struct slice bytes)
{
    autobuf struct buf text = {0};
    base64_encode(&text, bytes);
    replace_bytes(&text, '+', '-');
    replace_bytes(&text, '/', '_');
    buf_append(out, buf_text(&text), strcspn(buf_text(&text), "="));
}

void cursor_encode(struct buf *out, const char *list, const char *key)
{
    autofree char *checked = must_format("%s\n%s", list, key);
    char checksum[DIGEST_SIZE];
    digest_bytes(checksum, text_slice(checked));
    buf_append_text(out, CURSOR_PREFIX);
    append_base64url(out, text_slice(key));
    buf_append_text(out, ".");
    append_base64url(out, (struct slice){(const uint8_t *)checksum, CHECKSUM_DIGITS});
}

static bool read_key(const char *cursor, char *key, size_t key_size)
{
    if (strlen(cursor) > CURSOR_MAX_SIZE || !text_starts(cursor, CURSOR_PREFIX))
        return false;
    const char *encoded = cursor + strlen(CURSOR_PREFIX);
    autobuf struct buf text = {0};
    autobuf struct buf decoded = {0};
    buf_append(&text, encoded, strcspn(encoded, "."));
    replace_bytes(&text, '-', '+');
    replace_bytes(&text, '_', '/');
    while (text.size % 4)
        buf_append_text(&text, "=");
    return base64_decode(&decoded, buf_slice(&text)) &&
           text_copy(key, key_size, buf_text(&decoded));
}

bool cursor_decode(const char *cursor, const char *list, char *key, size_t key_size,
                   struct error *err)
{
    autobuf struct buf expected = {0};
    if (read_key(cursor, key, key_size)) {
        cursor_encode(&expected, list, key);
        if (text_equal(cursor, buf_text(&expected)))
            return true;
    }
    return fail(err, ERR_INVALID, "cursor must be a next_cursor of this same list");
}
