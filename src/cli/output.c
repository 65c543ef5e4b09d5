#include "cli/output.h"

#include "base/text.h"

#include <locale.h>
#include <stdio.h>
#include <wchar.h>

enum {
    CELL_SIZE = KIB,
    COLUMN_GAP = 3,
};

void output_json(const json_t *value)
{
    /* JSON leaves the controls above ASCII as they are, and some terminals obey them. */
    json_dumpf(value, stdout, JSON_INDENT(2) | (isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0));
    putchar('\n');
}

/* Returns how many columns of a terminal it takes. */
static size_t make_cell(char cell[CELL_SIZE], const char *text)
{
    wchar_t wide[CELL_SIZE];
    text_printable(cell, CELL_SIZE, text, strlen(text));
    size_t count = mbstowcs(wide, cell, CELL_SIZE);
    if (count == (size_t)-1)
        return strlen(cell);
    int width = wcswidth(wide, count);
    return width < 0 ? count : (size_t)width;
}

void output_line(const char *text)
{
    char cell[CELL_SIZE];
    make_cell(cell, text);
    puts(cell);
}

void output_table(const struct names *cells, size_t columns)
{
    char cell[CELL_SIZE];
    autofree size_t *widths = must_alloc(columns * sizeof(*widths));
    setlocale(LC_CTYPE, "C.UTF-8");
    for (size_t i = 0; i < cells->count; i++) {
        size_t width = make_cell(cell, cells->name[i]);
        widths[i % columns] = MAX_OF(widths[i % columns], width);
    }
    for (size_t i = 0; i < cells->count; i++) {
        size_t padding = widths[i % columns] - make_cell(cell, cells->name[i]) + COLUMN_GAP;
        if (i % columns == columns - 1)
            puts(cell);
        else
            printf("%s%*s", cell, (int)padding, "");
    }
}
