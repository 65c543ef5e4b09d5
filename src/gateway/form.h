/* Reading JSON into a canonical form, field by field. For policy_form.c. */
#pragma once

#include "gateway/policy.h"

/* `fault->field` is the path of the value being read. A failure leaves it there. */
struct parser {
    struct policy_fault *fault;
    struct error *err;
    bool fragment;
};

/* Returns a new canonical value, or NULL after a failure. */
typedef json_t *form_fn(struct parser *parser, const json_t *value);

struct field {
    const char *key;
    form_fn *form;
    enum {
        OPTIONAL,
        REQUIRED,
        REQUIRED_IF_WHOLE
    } need;
    size_t max_items; /* not 0: an array of such values */
    bool may_be_empty;
    bool keeps_repeats;
};

enum {
    BAD_VALUE,
    BAD_SHAPE
};

/* Returns NULL. `kind` is BAD_VALUE or BAD_SHAPE. */
PRINTF_LIKE(3) json_t *form_refuse(struct parser *parser, int kind, const char *format, ...);
/* Lengthens the path. Returns where to end it again. */
char *form_enter(struct parser *parser, const char *key);
/* A null is an absent field. `fields` ends with {0}. */
json_t *form_object(struct parser *parser, const json_t *value, const struct field *fields);
/* Borrowed, and without a NUL; NULL after a failure. */
const char *form_text(struct parser *parser, const json_t *value);
json_t *form_choice(struct parser *parser, const json_t *value, const char *const choices[]);
/* Text that is not empty and has no control character. */
json_t *form_line(struct parser *parser, const json_t *value, size_t max_size);

/* Appends a reference to `item`, unless the array has its equal. */
void append_unique(json_t *array, json_t *item);
