/* As requests.h, for changes of a sandbox, its checkpoints and forks, and filters on lists. */
#pragma once

#include "api/problem.h"
#include "control/checkpoints.h"
#include "control/update.h"
#include "http/url.h"

/* `out` may point to `idle_policy`. */
MUST_USE bool parse_update(const json_t *body, struct sandbox_update *out,
                           struct idle_policy *idle_policy, struct problem *problem);
json_t *describe_update(const struct sandbox_update *update);
MUST_USE bool parse_timeout(const json_t *body, int64_t *out_ms, struct problem *problem);

MUST_USE bool parse_fork(const json_t *body, struct fork_request *out, struct problem *problem);
MUST_USE bool parse_checkpoint(const json_t *body, struct checkpoint_request *out,
                               struct problem *problem);
MUST_USE bool parse_rollback(const json_t *body, struct rollback_request *out,
                             struct problem *problem);
MUST_USE bool parse_periodic(const json_t *body, struct periodic *out, struct problem *problem);

/* Adds to `out`, whose labels are the caller's to free. */
MUST_USE bool parse_filter(const struct url *url, struct sandbox_filter *out,
                           struct problem *problem);
