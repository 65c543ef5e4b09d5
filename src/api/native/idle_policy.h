/* Idle policies as the management API spells them. No I/O. */
#pragma once

#include "api/problem.h"

/* The object that `auto_lifecycle` has in a create. */
MUST_USE bool parse_idle_policy(json_t *object, struct idle_policy *out, struct problem *problem);
/* From a create's fields. `*given` is false if it names no policy. */
MUST_USE bool parse_idle_fields(const json_t *body, struct idle_policy *out, bool *given,
                                struct problem *problem);
/* A new reference to what parse_idle_policy takes. */
json_t *render_idle_policy(const struct idle_policy *policy);
/* Sets idle_timeout, idle_action and expires_at. */
void render_idle_timeout(json_t *object, const struct sandbox *sandbox);
