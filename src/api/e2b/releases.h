/* Our releases and builds, both of which are builds to E2B. Each JSON result is a new reference. */
#pragma once

#include "api/e2b/call.h"
#include "control/builds.h"
#include "control/templates.h"

/* E2B's "default" is our "latest". */
const char *e2b_tag_to_ours(const char *tag);
const char *e2b_tag_from_ours(const char *tag);
/* Adds `first`, unless it is "", and the body's `tags` to the array `out`: as ours, and once. */
MUST_USE bool e2b_parse_tags(const json_t *body, const char *first, json_t *out,
                             struct problem *problem);
bool e2b_has_tag(const json_t *tags, const char *tag);
json_t *e2b_render_tags(const json_t *ours);

const char *e2b_build_status(enum build_state state);
/* The build that made it. Clients want a UUID even where none did: that is its digest's start. */
json_t *e2b_release_id(struct e2b_call *call, const char *name, const char *digest);

/* A copy that `*out` owns. With no such template, it is ERR_NOT_FOUND. */
MUST_USE bool e2b_load_template(struct e2b_call *call, const char *name,
                                struct template_status **out);
/* The variant with this tag of ours, or NULL. */
const struct template_variant *e2b_tagged(const struct template_status *status, const char *tag);
/* What a sandbox gets unless it asks. */
json_t *e2b_render_size(struct resources resources);
