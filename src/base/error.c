#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(struct error *err, const char *cause, const char *format, va_list arguments)
{
    char text[ERROR_TEXT_SIZE] = "";
    vsnprintf(text, sizeof(text), format, arguments);
    size_t used = strlen(text);
    if (cause && used + 2 < sizeof(text)) {
        text_copy(text + used, sizeof(text) - used, ": ");
        text_copy(text + used + 2, sizeof(text) - used - 2, cause);
    }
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
