#include "guest/figure.h"

#include "base/file.h"
#include "base/text.h"

enum {
    FIRST_LINE_SIZE = 64
};

uint64_t figure_read(int dir, const char *name, const char *prefix, uint64_t otherwise)
{
    char line[FIRST_LINE_SIZE] = "";
    autoclose int file = openat(dir, name, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, line, sizeof(line) - 1) < 0)
        return otherwise;
    line[strcspn(line, "\n")] = 0;
    uint64_t figure = 0;
    return text_starts(line, prefix) && text_to_number(line + strlen(prefix), INT64_MAX, &figure)
               ? figure
               : otherwise;
}
