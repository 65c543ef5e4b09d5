/* Request bodies, as the controller wants them. No I/O. The results borrow from `body`. */
#pragma once

#include "api/problem.h"
#include "control/session.h"

/* `out` may point to `idle_policy`. */
MUST_USE bool parse_create(const json_t *body, struct sandbox_request *out,
                           struct idle_policy *idle_policy, struct problem *problem);
MUST_USE bool parse_template(const json_t *body, const char **out, struct problem *problem);
MUST_USE bool parse_resources(const json_t *body, struct resources *out, struct problem *problem);
MUST_USE bool parse_metadata(const json_t *body, json_t **out, struct problem *problem);
/* The request in a form that does not depend on how it was spelt. */
json_t *describe_create(const struct sandbox_request *request);

MUST_USE bool parse_command(const json_t *body, struct command *out, struct problem *problem);
MUST_USE bool parse_session(const json_t *body, enum session_kind kind, struct session_target *out,
                            struct problem *problem);
/* Adds what a terminal's body may leave out. */
void complete_terminal_request(json_t *body);

/* Start from {0}, and free `input`. */
struct exec_request {
    struct command command;
    struct buf input;
    bool base64_output;
};

MUST_USE bool parse_exec(const json_t *body, struct exec_request *out, struct problem *problem);
MUST_USE bool parse_signal(const json_t *body, int *out, struct problem *problem);
