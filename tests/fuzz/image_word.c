/* What expands is well-formed, and any text comes back from its quoted form. */
#include "fuzz.h"

#include "base/text.h"
#include "image/plan/word.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup((const char *)data, MIN_OF(size, (size_t)WORD_MAX_SIZE));
    json_auto_t *variables = json_pack("{s:s,s:s}", "A", "$A}", "E", "");
    autobuf struct buf expanded = {0}, quoted = {0}, back = {0};
    struct error err;
    if (word_expand(&expanded, text, variables, &err) && !word_check(text, &err))
        abort();
    word_quote(&quoted, text);
    if (!word_expand(&back, buf_text(&quoted), variables, &err) ||
        !text_equal(buf_text(&back), text))
        abort();
    return 0;
}
