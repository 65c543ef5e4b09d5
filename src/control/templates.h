/* Describing templates: their releases, and what the node holds of each. */
#pragma once

#include "control/control.h"
#include "store/templates.h"

enum {
    TEMPLATE_VARIANTS_MAX = 100
};

struct template_variant {
    struct stored_release release;
    char reference[TEMPLATE_REFERENCE_SIZE];
    struct template_usage usage;
};

struct template_status {
    struct stored_template template;
    const char *runtime; /* that its bases are for */
    size_t variant_count;
    struct template_variant variant[TEMPLATE_VARIANTS_MAX]; /* as store_list_releases orders them */
};

/* Returns false to end the listing. */
typedef bool template_visitor(void *context, const struct template_status *status);

/* By name. `after_name` is "" for the start. */
MUST_USE bool control_list_templates(struct control *control, const struct caller *caller,
                                     const char *after_name, template_visitor *visit, void *context,
                                     struct error *err);
/* Visits the one of this name. */
MUST_USE bool control_get_template(struct control *control, const struct caller *caller,
                                   const char *name, template_visitor *visit, void *context,
                                   struct error *err);
