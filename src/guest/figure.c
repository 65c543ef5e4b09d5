#include "guest/figure.h"

#include "base/file.h"
#include "base/text.h"

enum {
    FIRST_LINES_SIZE = 128
};

uint64_t figure_read(int dir, const char *name, const char *prefix, uint64_t otherwise)
{
    char start[FIRST_LINES_SIZE] = "";
    autoclose int file = openat(dir, name, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, start, sizeof(start) - 1) < 0)
        return otherwise;
    uint64_t figure = 0;
    for (char *rest = start, *line = NULL; (line = strsep(&rest, "\n"));)
        if (text_starts(line, prefix))
            return text_to_number(line + strlen(prefix), INT64_MAX, &figure) ? figure : otherwise;
    return otherwise;
}
