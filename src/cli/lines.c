#include "cli/lines.h"

#include "base/text.h"
#include "cli/encoding.h"

#include <ctype.h>

char *line_trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t size = strlen(text); size && strchr(BLANKS, text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

char *trimmed_copy(const char *text)
{
    while (text && isspace((uint8_t)*text))
        text++;
    size_t size = text ? strlen(text) : 0;
    while (size && isspace((uint8_t)text[size - 1]))
        size--;
    return size ? must_strndup(text, size) : NULL;
}

static bool starts_comment(const char *text)
{
    size_t blanks = strspn(text, BLANKS);
    return blanks && text[blanks] == '#';
}

bool line_clean_value(char **value, struct error *err)
{
    char *start = *value + strspn(*value, BLANKS);
    if (*start == '"' || *start == '\'') {
        char *closing = strchr(start + 1, *start);
        if (!closing)
            return fail(err, ERR_INVALID, "the quote is not closed; a value must fit on one line");
        while (closing && closing[1] && !starts_comment(closing + 1))
            closing = strchr(closing + 1, *start);
        if (closing) {
            *closing = '\0';
            *value = start + 1;
            return true;
        }
    }
    for (char *hash = strchr(*value, '#'); hash; hash = strchr(hash + 1, '#'))
        if (hash > *value && starts_comment(hash - 1)) {
            *hash = '\0';
            break;
        }
    *value = line_trim(*value);
    return true;
}

bool lines_visit(struct slice contents, line_visitor *visit, void *context, struct error *err)
{
    autowipe struct buf text = {0};
    if (!decode_text(contents, &text, err))
        return false;
    if (strlen(buf_text(&text)) != text.size)
        return fail(err, ERR_INVALID, "the file holds a NUL byte: save it as UTF-8 text");
    char *line = (char *)text.data;
    for (size_t number = 1; line && *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (text_starts(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        /* Files that were joined have a mark in the middle. */
        while (byte_order_mark_size(line))
            line += byte_order_mark_size(line);
        line = line_trim(line);
        if (*line && *line != '#' && !visit(line, number, context, err))
            return fail_wrap(err, "line %zu", number);
        line = next;
    }
    return true;
}
