/* The controller's own: from a sandbox's policy and secrets to what its gateway is given. */
#pragma once

#include "control/network.h"
#include "control/vault.h"

/* A new object with each of `profiles` (may be NULL) in its normal form. */
MUST_USE bool egress_load_profiles(json_t *profiles, json_t **out, struct error *err);
/* The normal form of `policy` (may be NULL) with the named profiles added; NULL for neither. */
MUST_USE bool egress_compose(const json_t *policy, const json_t *profile_names,
                             const json_t *profiles, json_t **out, struct refusal *why);
/* The normal form of a secret's hosts, sorted. `hosts` may be NULL. */
MUST_USE bool egress_normal_hosts(const json_t *hosts, json_t **out, struct refusal *why);

/* Checks that what is sealed in `policy` (may be NULL, or JSON's null) opens where it stands. */
MUST_USE bool egress_check_sealed(const struct control *control, const char *org_id,
                                  const json_t *policy, struct refusal *why);
/* Checks that the policy's secrets exist and may go where it sends them, and notes their use. */
MUST_USE bool egress_claim_secrets(struct transaction *tx, const struct sandbox *sandbox,
                                   struct refusal *why);
/* Once its gateway has the policy: forgets the uses that earlier policies made. */
MUST_USE bool egress_release_secrets(struct transaction *tx, const struct sandbox *sandbox,
                                     struct error *err);

/* Replaces `out` with the node's `egress`, which holds plain secrets. Empty after a failure. */
MUST_USE bool egress_describe(const struct control *control, struct transaction *tx,
                              const struct sandbox *sandbox, struct buf *out, struct error *err);
/* As a bounds_source, in a transaction of its own. */
MUST_USE bool egress_find_bounds(void *control, const char *org_id, json_t **out,
                                 struct error *err);
/* After the node's start, gives a live machine its `egress` again. A failure is only logged. */
void egress_restore(struct control *control, const char *org_id, const char *sandbox_id);
