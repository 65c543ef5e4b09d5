/* The body of a request for a build. No I/O. */
#pragma once

#include "api/problem.h"
#include "control/builds.h"

/* Start from {0}. It owns `order.plan`, and borrows the rest from the body. */
struct build_request {
    struct build_order order;
    json_t *tags;
};

#define autobuildrequest __attribute__((cleanup(build_request_free)))
void build_request_free(struct build_request *request);
MUST_USE bool parse_build(json_t *body, struct build_request *out, struct problem *problem);
