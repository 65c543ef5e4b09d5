/* What a build has besides its plan, as its record keeps it: {force, policy, logins, attempts}. */
#pragma once

#include "control/builds.h"

/* Checks the order. The result is a new object. */
MUST_USE bool build_options_make(struct control *control, const char *org_id,
                                 const struct build_order *order, json_t **out,
                                 struct refusal *why);
/* What the gateway of its steps is given, which holds plain secrets. */
MUST_USE bool build_options_egress(struct control *control, const struct build *build,
                                   struct buf *out, struct error *err);
/* A new object: its policy without the rules that send secrets. */
json_t *build_options_public_policy(const struct build *build);
/* `*out` is a new {"username", "password"}, or stays NULL. */
MUST_USE bool build_options_login(const struct control *control, const struct build *build,
                                  const char *registry, json_t **out, struct error *err);
