#include "control/build/lines.h"

#include "base/text.h"

enum {
    ESCAPE = 0x1b,
    CHARACTER_MAX_SIZE = 4,
    TAB_WIDTH = 4,
};

static void give(struct line_splitter *splitter, line_taker *take, void *context)
{
    char line[BUILD_LINE_SIZE];
    text_printable(line, sizeof(line), splitter->text, splitter->size);
    take(context, line);
    splitter->size = 0;
}

/* Whether the byte is part of a terminal's control sequence. */
static bool skip_escape(struct line_splitter *splitter, uint8_t byte)
{
    bool inside = splitter->escape != ESCAPE_NONE && byte >= ' ';
    bool goes_on = splitter->escape == ESCAPE_BEGUN ? byte == '[' : byte < '@';
    splitter->escape = byte == ESCAPE      ? ESCAPE_BEGUN
                       : inside && goes_on ? ESCAPE_SEQUENCE
                                           : ESCAPE_NONE;
    return inside || byte == ESCAPE;
}

static void add(struct line_splitter *splitter, uint8_t byte, line_taker *take, void *context)
{
    if (splitter->returned)
        splitter->size = 0;
    splitter->returned = false;
    bool continues_character = (byte & 0xc0) == 0x80;
    if (splitter->size + (continues_character ? 1 : CHARACTER_MAX_SIZE) > sizeof(splitter->text))
        give(splitter, take, context);
    do
        splitter->text[splitter->size++] = byte == '\t' ? ' ' : byte;
    while (byte == '\t' && splitter->size % TAB_WIDTH);
}

void lines_feed(struct line_splitter *splitter, struct slice bytes, line_taker *take, void *context)
{
    for (size_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i];
        if (skip_escape(splitter, byte))
            continue;
        if (byte == '\n')
            give(splitter, take, context);
        else if (byte == '\r')
            splitter->returned = true;
        else
            add(splitter, byte, take, context);
    }
}

void lines_flush(struct line_splitter *splitter, line_taker *take, void *context)
{
    if (splitter->size)
        give(splitter, take, context);
    *splitter = (struct line_splitter){0};
}
