/*
 * The outcome of a check: {name, claim, passed, cases: [{name, held, control, detail}]}. It passes
 * if each of its cases held, and each one's control did.
 */
#pragma once

#include "base/json.h"

/* Appends one. The result is borrowed from `reports`. */
json_t *report_begin(json_t *reports, const char *name, const char *claim);
PRINTF_LIKE(5)
void report_case(json_t *report, const char *name, bool held, bool control, const char *format,
                 ...);
