/* The bodies and queries of E2B's requests. No I/O. Results borrow from their input. */
#pragma once

#include "api/e2b/call.h"
#include "control/ports.h"
#include "store/checkpoints.h"

enum {
    E2B_TIMEOUT_MS = 300 * 1000,
    E2B_V1_TIMEOUT_MS = 15 * 1000,
};

/* Whole seconds. As in fields.h. */
MUST_USE bool e2b_parse_seconds(const json_t *body, const char *name, int64_t *out_ms,
                                struct problem *problem);
MUST_USE bool e2b_parse_retention(const json_t *body, int64_t *out_ms, struct problem *problem);
MUST_USE bool e2b_parse_shape(const json_t *body, struct resources *out, struct problem *problem);

struct e2b_creation {
    const char *template_id;
    struct sandbox_request request; /* without what follows from the other fields, or a policy */
    struct idle_policy idle_policy;
    struct ingress ingress;
};

MUST_USE bool e2b_parse_create(const json_t *body, int64_t default_timeout_ms,
                               struct e2b_creation *out, struct problem *problem);

/* What a client calls a template or a snapshot: [team/]name[:tag], where the name may be an id. */
struct e2b_name {
    char name[TEMPLATE_NAME_MAX + 1];
    char tag[TEMPLATE_TAG_MAX + 1]; /* "" if there is none */
    char checkpoint_id[ID_SIZE];    /* if the name is one */
};

MUST_USE bool e2b_parse_name(const char *text, struct e2b_name *out, struct problem *problem);
/* Without a tag, it fits every tag of the name. */
bool e2b_name_fits(const struct e2b_name *name, const struct checkpoint *checkpoint);

/* The `metadata` of a query, which the URL's own decoding has left encoded twice. A new object. */
MUST_USE bool e2b_parse_metadata(const char *text, json_t **out, struct problem *problem);
