/* What an E2B template id stands for here: a snapshot, or else a template. */
#pragma once

#include "api/e2b/requests.h"

/* Adds the ids of the snapshots that fit, newest first. */
MUST_USE bool e2b_find_snapshots(struct e2b_call *call, const struct e2b_name *name,
                                 struct names *ids);
/* A checkpoint's id, or else a template's reference, which may lead nowhere. */
MUST_USE bool e2b_resolve(struct e2b_call *call, const char *text,
                          char out[TEMPLATE_REFERENCE_SIZE]);
/* The same where only a template will do. The tag may be a build's id. */
MUST_USE bool e2b_resolve_template(struct e2b_call *call, const char *text,
                                   char out[TEMPLATE_REFERENCE_SIZE]);
MUST_USE bool e2b_is_template(struct e2b_call *call, const char *name, bool *out);
