/* The bodies of requests about the network and secrets. No I/O. The results borrow from `body`. */
#pragma once

#include "api/problem.h"
#include "control/network.h"

/* The fields of a create. */
MUST_USE bool parse_network(const json_t *body, struct sandbox_request *out,
                            struct problem *problem);
/* A policy that parse_network took, in a form that does not depend on its spelling; or NULL. */
json_t *describe_policy(const json_t *policy);
/* `policy` may be NULL. */
MUST_USE bool check_policy(const json_t *policy, struct problem *problem);

MUST_USE bool parse_new_secret(json_t *body, struct secret_request *out, struct problem *problem);
MUST_USE bool parse_rotation(json_t *body, struct secret_request *out, struct problem *problem);
