/*
 * Typed fields of a request's JSON. Null counts as absent, which leaves `*out` as it is. A wrong
 * type is a 422. `name` is the field's path, such as "resources.vcpu"; its last part is the key.
 */
#pragma once

#include "api/problem.h"

MUST_USE bool require_object(const json_t *body, struct problem *problem);

json_t *field_at(const json_t *object, const char *name);
MUST_USE bool field_required(const json_t *object, const char *name, struct problem *problem);
/* A NUL in it is a 400. */
MUST_USE bool field_text(const json_t *object, const char *name, const char **out,
                         struct problem *problem);
MUST_USE bool field_required_text(const json_t *object, const char *name, const char **out,
                                  struct problem *problem);
MUST_USE bool field_flag(const json_t *object, const char *name, bool *out,
                         struct problem *problem);
MUST_USE bool field_integer(const json_t *object, const char *name, json_int_t *out,
                            struct problem *problem);
/* `type` is JSON_OBJECT, JSON_ARRAY or JSON_STRING. The result is borrowed. */
MUST_USE bool field_value(const json_t *object, const char *name, json_type type, json_t **out,
                          struct problem *problem);
/* An array of strings, and an object of strings. */
MUST_USE bool field_text_list(const json_t *object, const char *name, json_t **out,
                              struct problem *problem);
MUST_USE bool field_text_map(const json_t *object, const char *name, json_t **out,
                             struct problem *problem);
MUST_USE bool field_duration(const json_t *object, const char *name, uint64_t *out_ms,
                             struct problem *problem);
/* The same for a record, and that in whole seconds below 2^32. */
MUST_USE bool field_period(const json_t *object, const char *name, int64_t *out_ms,
                           struct problem *problem);
MUST_USE bool field_seconds(const json_t *object, const char *name, int64_t *out_ms,
                            struct problem *problem);
/* What cannot be an amount becomes too large a one: the controller's refusal has the range. */
MUST_USE bool field_amount(const json_t *object, const char *name, uint32_t *out,
                           struct problem *problem);
/* Refuses any field but the NULL-terminated `fields`. */
MUST_USE bool fields_only(json_t *object, const char *label, const char *const *fields,
                          struct problem *problem);
/* One of the NULL-terminated `choices`; `*out` is its index. */
MUST_USE bool field_choice(const json_t *object, const char *name, const char *const *choices,
                           int *out, struct problem *problem);
