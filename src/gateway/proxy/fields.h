/* Which headers and trailers cross the proxy. */
#pragma once

#include "http/head.h"

/* In any letter case. Some servers read an underscore in a name as a hyphen. */
bool field_reads_as(const char *name, const char *wanted);

/*
 * Appends those that are meant for the far end: not HTTP/2's pseudo-headers, Host, those that frame
 * the body or belong to one connection, nor those that Connection names.
 */
void fields_copy(const struct http_headers *from, struct http_headers *to);
