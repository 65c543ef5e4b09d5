/* One line per call on standard error. Control characters never get through. */
#pragma once

#include "base/scope.h"

PRINTF_LIKE(2) void log_line(const char *level, const char *format, ...);

#define log_info(...) log_line("info", __VA_ARGS__)
#define log_warning(...) log_line("warning", __VA_ARGS__)
#define log_error(...) log_line("error", __VA_ARGS__)
