#include "base/log.h"

#include "base/clock.h"
#include "base/log_writer.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    LOG_LINE_SIZE = 2048
};

static void write_plain(const char *level, const char *message)
{
    char now[TIMESTAMP_SIZE];
    clock_format(now, clock_wall_ms());
    fprintf(stderr, "%s %s %s\n", now, level, message);
}

static log_writer *writer = write_plain;

void log_set_writer(log_writer *write)
{
    writer = write;
}

void log_line(const char *level, const char *format, ...)
{
    char raw[LOG_LINE_SIZE] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);

    char safe[LOG_LINE_SIZE];
    text_printable(safe, sizeof(safe), raw, strlen(raw));
    writer(level, safe);
}
