#include "cli/shell_words.h"

#include <ctype.h>
#include <string.h>

#define SPECIAL_IN_DOUBLE_QUOTES "\"$`\\"

enum quoting shell_words_split(const char *line, struct names *words)
{
    enum quoting quoting = QUOTING_NONE;
    autobuf struct buf word = {0};
    bool in_word = false;
    for (const char *at = line; *at; at++) {
        if (!quoting && strchr(" \t\n", *at)) {
            if (in_word)
                names_add(words, buf_text(&word));
            buf_clear(&word);
            in_word = false;
            continue;
        }
        in_word = true;
        if (quoting ? *at == (char)quoting : *at == '\'' || *at == '"') {
            quoting = quoting ? QUOTING_NONE : (enum quoting)at[0];
            continue;
        }
        if (*at == '\\' && quoting != QUOTING_SINGLE &&
            (!quoting || strchr(SPECIAL_IN_DOUBLE_QUOTES, at[1])) && !*++at)
            break;
        buf_append(&word, at, 1);
    }
    names_add(words, buf_text(&word));
    return quoting;
}

void shell_words_quote(struct buf *out, const char *text, enum quoting quoting)
{
    for (; *text; text++) {
        bool is_plain =
            isalnum((uint8_t)*text) || (uint8_t)*text > 127 || strchr("_-.,/:=+@", *text);
        if (is_plain ||
            (quoting && *text != (char)quoting &&
             (quoting == QUOTING_SINGLE || !strchr(SPECIAL_IN_DOUBLE_QUOTES "!", *text))))
            buf_append(out, text, 1);
        else if (quoting)
            buf_printf(out, "%c\\%c%c", quoting, *text, quoting);
        else
            buf_printf(out, "\\%c", *text);
    }
}
