#include "api/plan_parts.h"

#include "base/text.h"
#include "image/plan/word.h"

#include <sys/stat.h>

#define PICK_SHELL "shell=$(command -v bash) || shell=/bin/sh; exec \"$shell\" "

enum {
    LABEL_DETAIL_SIZE = 200,
    OCTAL = 8,
};

json_t *shell_argv(const char *text, bool login)
{
    return json_pack("[sssss]", "/bin/sh", "-c",
                     login ? PICK_SHELL "-l -c \"$1\"" : PICK_SHELL "-c \"$1\"", "sh", text);
}

json_t *literal_word(const char *text)
{
    autobuf struct buf word = {0};
    word_quote(&word, text);
    return json_string(buf_text(&word));
}

json_t *step_label(const char *verb, const char *detail)
{
    char line[LABEL_DETAIL_SIZE];
    detail += strspn(detail, " \t\r\n");
    size_t size = strcspn(detail, "\r\n");
    text_printable(line, sizeof(line), detail, size);
    bool cut = size >= sizeof(line) || detail[size + strspn(detail + size, " \t\r\n")];
    return json_sprintf("%s%s%s%s", verb, line[0] ? " " : "", line, cut ? " ..." : "");
}

bool parse_octal_mode(const char *text, json_int_t *out)
{
    if (!text[0] || text[strspn(text, "01234567")])
        return false;
    *out = strtoll(text, NULL, OCTAL);
    return *out <= ALLPERMS;
}
