#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    LOG_LINE_SIZE = 2048
};

void log_line(const char *level, const char *format, ...)
{
    char raw[LOG_LINE_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    char now[TIMESTAMP_SIZE];
    char safe[LOG_LINE_SIZE];
    clock_format(now, clock_wall_ms());
    text_printable(safe, sizeof(safe), raw, strlen(raw));
    fprintf(stderr, "%s %s %s\n", now, level, safe);
}
