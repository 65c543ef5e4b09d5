#include "verify/report.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

json_t *report_begin(json_t *reports, const char *name, const char *claim)
{
    json_t *report =
        json_pack("{ss ss sb s[]}", "name", name, "claim", claim, "passed", 1, "cases");
    json_array_append_new(reports, report);
    return report;
}

void report_case(json_t *report, const char *name, bool held, bool control, const char *format, ...)
{
    char raw[ERROR_TEXT_SIZE] = "", detail[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_printable(detail, sizeof(detail), raw, strlen(raw));
    json_array_append_new(json_object_get(report, "cases"),
                          json_pack("{ss sb sb ss}", "name", name, "held", held, "control", control,
                                    "detail", detail));
    if (!held || !control)
        json_object_set_new(report, "passed", json_false());
}
