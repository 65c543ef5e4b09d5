/* A sandbox's outbound rules, as E2B's clients write and read them. */
#pragma once

#include "api/e2b/call.h"

/* A new network policy, from `network` and `allow_internet_access` in a create's body. */
MUST_USE bool e2b_policy_for_create(struct e2b_call *call, const json_t *body, json_t **out);
/*
 * Sets `allowInternetAccess` in a Detail, and adds the outbound fields to its `network`. The
 * rules' header values are among them, so this is for one sandbox, not for a list.
 */
void e2b_describe_network(const struct control *control, const struct sandbox *sandbox,
                          bool unsealed, json_t *detail);
