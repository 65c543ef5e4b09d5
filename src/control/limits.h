/* An organisation's quotas and bounds. Who may read and set them is for the caller to check. */
#pragma once

#include "control/network.h"
#include "store/limits.h"

/* Start from {0}. */
struct limits {
    struct amounts quota;
    json_t *bounds; /* as gateway/bounds.h has them; may be NULL, or JSON's null */

    /* Only read. */
    struct org_usage usage;     /* with its pools */
    uint32_t default_sandboxes; /* the server's limit, where the quota has none; 0 for none */
};

#define autolimits __attribute__((cleanup(limits_free)))
void limits_free(struct limits *limits);

/* A new reference to their normal form, or NULL if they bound nothing. */
MUST_USE bool normalise_bounds(const json_t *bounds, json_t **out, struct policy_flaw *flaw,
                               struct error *err);

MUST_USE bool control_get_limits(struct control *control, const char *org_id, struct limits *out,
                                 struct error *err);
/*
 * Replaces them, and returns once every running sandbox is within the bounds, which are in their
 * normal form. A quota below the present use ends nothing.
 */
MUST_USE bool control_set_limits(struct control *control, const char *org_id,
                                 const struct limits *limits, struct wait wait, struct error *err);
