#include "cli/cli.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MESSAGE_SIZE = 2 * KIB
};

void cli_say(const char *format, ...)
{
    char raw[MESSAGE_SIZE], line[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_printable(line, sizeof(line), raw, strlen(raw));
    fprintf(stderr, "airlock: %s\n", line);
}

int cli_fail(const struct error *err)
{
    cli_say("%s", err->text);
    return CLI_EXIT_FAILURE;
}
