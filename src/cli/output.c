#include "cli/output.h"

#include "base/text.h"

#include <locale.h>
#include <stdio.h>
#include <wchar.h>

enum {
    COLUMN_GAP = 3
};

void output_json(const json_t *value)
{
    /* JSON leaves the controls above ASCII as they are, and some terminals obey them. */
    json_dumpf(value, stdout, JSON_INDENT(2) | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
}

/* All of it: a list of rules or hosts that was cut short would look complete. */
static char *printable_copy(const char *text)
{
    size_t size = strlen(text);
    char *copy = must_alloc(size + 1);
    text_printable(copy, size + 1, text, size);
    return copy;
}

/* How many columns of a terminal it takes. */
static size_t width_of(const char *cell)
{
    size_t size = strlen(cell);
    autofree wchar_t *wide = must_alloc((size + 1) * sizeof(*wide));
    size_t count = mbstowcs(wide, cell, size + 1);
    if (count == (size_t)-1)
        return size;
    int width = wcswidth(wide, count);
    return width < 0 ? count : (size_t)width;
}

void output_line(const char *text)
{
    autofree char *line = printable_copy(text);
    puts(line);
}

void output_table(const struct names *cells, size_t columns)
{

    autofree size_t *widths = must_alloc(columns * sizeof(*widths));
    setlocale(LC_CTYPE, "C.UTF-8");
    for (size_t i = 0; i < cells->count; i++) {
        autofree char *cell = printable_copy(cells->name[i]);
        size_t width = width_of(cell);
        widths[i % columns] = MAX_OF(widths[i % columns], width);
    }
    for (size_t i = 0; i < cells->count; i++) {
        autofree char *cell = printable_copy(cells->name[i]);
        size_t padding = widths[i % columns] - width_of(cell) + COLUMN_GAP;
        if (i % columns == columns - 1)
            puts(cell);
        else
            printf("%s%*s", cell, (int)padding, "");
    }
}
