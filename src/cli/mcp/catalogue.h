/* The tools as tools.json describes them, and the check of their arguments against it. No I/O. */
#pragma once

#include "cli/mcp/message.h"

/* A new array of all tools, with the fields that this revision has. */
json_t *mcp_catalogue(enum mcp_revision revision);
/* Borrowed; NULL if there is none of that name. */
const json_t *mcp_catalogue_find(const json_t *catalogue, const char *name);

/*
 * `given` may be NULL. In `out`, defaults are filled in, nulls are left out, and each string is
 * free of NUL unless it is data, which the schema marks with a contentMediaType.
 */
MUST_USE bool mcp_check_arguments(const json_t *tool, json_t *given, json_t **out,
                                  struct error *err);
