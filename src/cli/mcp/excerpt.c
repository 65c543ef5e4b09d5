#include "cli/mcp/excerpt.h"

#include "base/text.h"

#include <inttypes.h>

enum {
    CONTINUATIONS_MAX = 3
};

static bool continues(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

struct slice utf8_trim_start(struct slice text)
{
    for (size_t i = 0; i < CONTINUATIONS_MAX && text.size && continues(*text.data); i++)
        text = (struct slice){text.data + 1, text.size - 1};
    return text;
}

struct slice utf8_trim_end(struct slice text)
{
    for (size_t left = 1; left <= MIN_OF(text.size, CONTINUATIONS_MAX); left++) {
        const uint8_t *start = text.data + text.size - left;
        if (!continues(*start))
            return (struct slice){text.data,
                                  text.size - (utf8_character_size(start, left) ? 0 : left)};
    }
    return text;
}

void excerpt_free(struct excerpt *excerpt)
{
    buf_free(&excerpt->head);
    buf_free(&excerpt->tail);
}

void excerpt_add(struct excerpt *excerpt, struct slice data)
{
    if (!data.size)
        return;
    size_t first = MIN_OF(data.size, EXCERPT_HEAD_SIZE - excerpt->head.size);
    excerpt->size += data.size;
    buf_append(&excerpt->head, data.data, first);
    buf_append(&excerpt->tail, data.data + first, data.size - first);
    if (excerpt->tail.size > EXCERPT_TAIL_SIZE)
        buf_consume(&excerpt->tail, excerpt->tail.size - EXCERPT_TAIL_SIZE);
}

json_t *excerpt_string(const struct excerpt *excerpt, uint64_t *omitted)
{
    struct slice head = buf_slice(&excerpt->head), tail = buf_slice(&excerpt->tail);
    if (excerpt->size > head.size + tail.size) {
        head = utf8_trim_end(head);
        tail = utf8_trim_start(tail);
    }
    uint64_t gap = excerpt->size - head.size - tail.size;
    autobuf struct buf text = {0};
    buf_append(&text, head.data, head.size);
    if (gap)
        buf_printf(&text, "\n[... %" PRIu64 " bytes left out ...]\n", gap);
    buf_append(&text, tail.data, tail.size);
    *omitted += gap;
    return json_repaired_string(buf_slice(&text));
}
