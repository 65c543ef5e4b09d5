/*
 * What the operator has laid down for all of an organisation's traffic, and what a policy comes to
 * within that. No I/O. The JSON is {"egress_ceiling": POLICY, "private_ranges": [CIDR]}; either
 * may be missing or null.
 */
#pragma once

#include "gateway/policy.h"
#include "gateway/ranges.h"

#define BOUNDS_CEILING "egress_ceiling"
#define BOUNDS_RANGES "private_ranges"

enum {
    BOUNDS_MAX_SIZE = 512 * KIB /* of the JSON, which has to fit into a frame */
};

/* Never changed once parsed. {0} has neither. */
struct bounds {
    json_t *json; /* canonical; NULL if it has neither */
    bool has_ceiling;
    struct policy ceiling;
    struct ranges ranges;
};

#define autobounds __attribute__((cleanup(bounds_free)))
void bounds_free(struct bounds *bounds);
/* `json` may be NULL, or JSON's null. Fails with ERR_INVALID. `fault` may be NULL. */
MUST_USE bool bounds_parse(const json_t *json, struct bounds *out, struct policy_fault *fault,
                           struct error *err);

/* As their namesakes in policy.h. Traffic passes only if the policy and the ceiling both let it. */
struct judgement bounds_judge_name(const struct bounds *bounds, const struct policy *policy,
                                   const char *name);
struct judgement bounds_judge_connection(const struct bounds *bounds, const struct policy *policy,
                                         const struct target *target);
struct judgement bounds_judge_request(const struct bounds *bounds, const struct policy *policy,
                                      const struct target *target, const char *method,
                                      const char *path);
/* `address` is NULL where an upstream proxy resolves the name. */
struct judgement bounds_judge_resolved(const struct bounds *bounds, const struct policy *policy,
                                       const struct target *target, const struct address *address);
/* As policy_keeps, for the ceiling's part. */
bool bounds_keep(const struct bounds *before, const struct bounds *after,
                 const struct target *target);
/* Whether the address was open to the organisation, and is no longer. */
bool bounds_withdraw(const struct bounds *before, const struct bounds *after,
                     const struct address *address);

/* For a GET of the server's own, which has no policy. `address` is NULL before the lookup. */
struct judgement bounds_judge_fetch(const struct bounds *bounds, const struct host *host,
                                    uint16_t port, const char *path, const struct address *address);
