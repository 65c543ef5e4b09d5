/* The body of PUT /v1/pools. No I/O. The result borrows from `body`. */
#pragma once

#include "api/problem.h"
#include "control/pools.h"

MUST_USE bool parse_pool(const json_t *body, struct pool_request *out, struct problem *problem);
