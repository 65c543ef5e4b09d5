#include "base/scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *pointer)
{
    if (!pointer) {
        fputs("airlock: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *must_alloc(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *must_realloc(void *pointer, size_t size)
{
    return checked(realloc(pointer, size ? size : 1));
}

char *must_strdup(const char *text)
{
    return checked(strdup(text));
}

char *must_strndup(const char *text, size_t size)
{
    return checked(strndup(size ? text : "", size));
}

char *must_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(size < 0 ? NULL : text);
}
