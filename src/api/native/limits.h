/* The body that sets an organisation's limits. */
#pragma once

#include "api/problem.h"
#include "control/limits.h"

MUST_USE bool parse_limits(json_t *body, struct limits *out, struct problem *problem);
/* A new object, which parse_limits takes back. */
json_t *render_limits(const char *org_id, const struct limits *limits);
