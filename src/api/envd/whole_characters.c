#include "api/envd/whole_characters.h"

#include "base/text.h"

/* Whether more bytes could make these one character. Each end of the range fits some lead byte. */
static bool starts_character(const uint8_t *data, size_t size)
{
    uint8_t lowest[] = {0, 0x80, 0x80, 0x80};
    uint8_t highest[] = {0, 0xbf, 0xbf, 0xbf};
    memcpy(lowest, data, size);
    memcpy(highest, data, size);
    return utf8_character_size(lowest, sizeof(lowest)) > size ||
           utf8_character_size(highest, sizeof(highest)) > size;
}

void joiner_release(struct character_joiner *joiner, struct buf *out)
{
    buf_append(out, joiner->held, joiner->held_size);
    joiner->held_size = 0;
}

void joiner_add(struct character_joiner *joiner, struct slice data, struct buf *out)
{
    size_t start = out->size;
    joiner_release(joiner, out);
    buf_append(out, data.data, data.size);
    size_t size = MIN_OF(out->size - start, sizeof(joiner->held));
    while (size && !starts_character(out->data + out->size - size, size))
        size--;
    out->size -= size;
    memcpy(joiner->held, out->data + out->size, size);
    joiner->held_size = size;
    buf_commit(out, 0);

    struct slice passed = {out->data + start, out->size - start};
    joiner->binary = joiner->binary || memchr(passed.data, 0, passed.size) || !utf8_valid(passed);
}
