#include "base/error.h"

#include "base/text.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ELLIPSIS "..."

enum {
    UNCUT_TEXT_SIZE = 2 * PATH_MAX + ERROR_TEXT_SIZE,
    KEPT_END_SIZE = 96,
};

static bool continues_character(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* The cause comes last, so a long path must not push it out. */
static void cut_middle(char *text)
{
    if (strlen(text) < ERROR_TEXT_SIZE)
        return;
    const char *end = text + strlen(text) - KEPT_END_SIZE;
    char *gap = text + ERROR_TEXT_SIZE - KEPT_END_SIZE - sizeof(ELLIPSIS);
    while (continues_character(*end))
        end++;
    while (gap > text && continues_character(*gap))
        gap--;
    memmove(mempcpy(gap, ELLIPSIS, strlen(ELLIPSIS)), end, strlen(end) + 1);
}

static void compose(struct error *err, const char *cause, const char *format, va_list arguments)
{
    char text[UNCUT_TEXT_SIZE];
    text[0] = 0;
    vsnprintf(text, sizeof(text), format, arguments);
    size_t used = strlen(text);
    if (cause && used + 2 < sizeof(text)) {
        text_copy(text + used, sizeof(text) - used, ": ");
        text_copy(text + used + 2, sizeof(text) - used - 2, cause);
    }
    cut_middle(text);
    text_printable(err->text, sizeof(err->text), text, strlen(text));
}

static enum error_kind kind_of(int sys)
{
    switch (sys) {
    case ENOSPC:
    case EDQUOT:
        return ERR_NO_SPACE;
    case EPIPE:
    case ECONNRESET:
    case ECONNREFUSED:
        return ERR_CLOSED;
    case ETIMEDOUT:
        return ERR_TIMEOUT;
    default:
        return ERR_SYSTEM;
    }
}

void error_set(struct error *err, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, NULL, format, arguments);
    va_end(arguments);
    err->kind = kind;
    err->sys = 0;
}

void error_set_errno(struct error *err, const char *format, ...)
{
    int sys = errno;
    char description[128];
    va_list arguments;
    va_start(arguments, format);
    compose(err, strerror_r(sys, description, sizeof(description)), format, arguments);
    va_end(arguments);
    err->kind = kind_of(sys);
    err->sys = sys;
}

void error_wrap(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, err->text, format, arguments);
    va_end(arguments);
}
