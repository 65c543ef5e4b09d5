/* From a decision log to the least policy that would have let the same traffic pass. No I/O. */
#pragma once

#include "base/json.h"

/*
 * A new object {policy, refused, truncated}. `policy` allows each host and port that was reached,
 * within the limits that `current` puts on methods and paths, and keeps its denials, its
 * interception, and the credential rules of those hosts. `refused` has {destination, count, reason,
 * allowable} for each other one; with `include_refused`, the allowable ones join the policy.
 */
MUST_USE bool suggest_policy(const json_t *current, const json_t *decisions, bool include_refused,
                             json_t **out, struct error *err);
