/* The input is a COPY's pattern, a newline and an entry's name. A match ends where a part does. */
#include "fuzz.h"

#include "guest/build_sources.h"
#include "guest/split.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {data, size};
    autofree char *text = slice_text(slice_cut(&input, '\n'));
    autofree char *raw_name = slice_text(input);
    autofree char *name = NULL;
    struct error err;
    if (!source_clean_name(raw_name, &name, &err))
        return 0;
    struct source_pattern pattern;
    source_parse(text, &pattern);
    const char *rest = source_match(&pattern, name);
    if (strstr(name, "/../") || strstr(name, "//") || (rest && rest[0] && rest[0] != '/') ||
        (!rest && !pattern.parts.count))
        abort();
    source_free(&pattern);
    return 0;
}
