/* From the body that starts an E2B build to a plan. No I/O. */
#pragma once

#include "api/e2b/call.h"

enum {
    E2B_HASH_MAX = 128,
    E2B_STEP_NAME_SIZE = sizeof("18446744073709551615"),
};

/* Start from {0}. Exactly one of the first two is set; they borrow from the body. */
struct e2b_origin {
    const char *image, *template_name;
    json_t *logins; /* NULL, or as in struct build_order */
};

#define autoe2borigin __attribute__((cleanup(e2b_origin_free)))
void e2b_origin_free(struct e2b_origin *origin);
MUST_USE bool e2b_parse_origin(const json_t *body, struct e2b_origin *out, struct problem *problem);

/* What the steps need from the server. */
struct e2b_groundwork {
    const char *image;              /* or else the next two */
    const char *template_reference; /* in our own form */
    const json_t *config;           /* as control_inspect_release gives it */
    /* From the hash that the client gave an upload. */
    bool (*find_upload)(void *context, const char *hash, char digest[DIGEST_SIZE]);
    void *context;
};

bool e2b_hash_valid(const char *hash);
/* The plan is a new object that plan_check takes. If find_upload fails, it sets the problem. */
MUST_USE bool e2b_make_plan(const json_t *body, const struct e2b_groundwork *groundwork,
                            json_t **out, struct problem *problem);
/*
 * What clients call step `number` of the plan: "base", "finalize", or its number among the steps
 * that they sent.
 */
void e2b_step_name(const json_t *plan, int64_t number, char out[E2B_STEP_NAME_SIZE]);
