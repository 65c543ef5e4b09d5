/* What a model is told of its network, and how forks are kept to the first sandbox's policy. */
#pragma once

#include "cli/mcp/holdings.h"

/* Appends sentences on what may be reached and which secrets are added. `policy` may be NULL. */
void mcp_describe_policy(struct buf *out, const json_t *policy);

/* How far a sandbox's refusals have been told. */
json_int_t mcp_refusals_told(struct holdings *holdings, const char *sandbox_id);
/* An array of the first few hosts that were refused after that point; they now count as told. */
json_t *mcp_refusals_since(struct holdings *holdings, struct client *client, const char *sandbox_id,
                           json_int_t seq);

/*
 * Gives the fork `policy`, if the first sandbox's has changed since the fork last had it. Fails if
 * the person has changed the fork's too, since one of the two changes would be undone.
 */
MUST_USE bool mcp_align_policy(struct holdings *holdings, struct client *client,
                               const struct handle *fork, json_t *policy, struct error *err);
