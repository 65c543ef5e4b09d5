/* Results on standard output. The server's text cannot control the terminal through these. */
#pragma once

#include "base/file.h"
#include "base/json.h"

void output_json(const json_t *value);
void output_line(const char *text);
/* `cells` holds the rows one after another, headings first. */
void output_table(const struct names *cells, size_t columns);
