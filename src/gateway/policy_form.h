/* The canonical JSON of a policy. For policy.c. */
#pragma once

#include "gateway/policy.h"

/* The keys of a destination, addresses first, and the words for enum scheme. NULL ends each. */
extern const char *const destination_kinds[];
extern const char *const scheme_names[];

/* Checks each field by itself. In a `fragment`, the required fields of the top may be missing. */
MUST_USE bool policy_form(const json_t *json, bool fragment, json_t **out,
                          struct policy_fault *fault, struct error *err);
