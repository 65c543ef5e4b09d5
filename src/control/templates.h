/* Templates: their releases and tags, and what the node holds of each. */
#pragma once

#include "control/control.h"
#include "store/templates.h"

enum {
    TEMPLATE_VARIANTS_MAX = 100,
    TEMPLATE_DESCRIPTION_MAX = 1024,
};

struct template_variant {
    struct stored_release release;
    char reference[TEMPLATE_REFERENCE_SIZE];
    struct template_usage usage;
    struct resources resources; /* what a sandbox gets unless it asks */
};

struct template_status {
    struct stored_template template;
    char description[TEMPLATE_DESCRIPTION_MAX + 1]; /* of its first variant */
    const char *runtime;                            /* that its bases are for */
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

/*
 * A new object for the release that `reference` leads to: {"name", "digest", "tags": [],
 * "created_at" (ms), "rootfs", "size", "config": {"user", "workdir", "env", "shell", "entrypoint",
 * "cmd", "start", "resources"}, "provenance": null or {"build_id", "source", "description",
 * "origins": [], "steps": []}}
 */
MUST_USE bool control_inspect_release(struct control *control, const struct caller *caller,
                                      const char *reference, json_t **out, struct refusal *why);
/* Gives the release that `reference` leads to each of `tags`, an array, under any `name`. */
MUST_USE bool control_tag_release(struct control *control, const struct caller *caller,
                                  const char *reference, const char *name, const json_t *tags,
                                  char digest[DIGEST_SIZE], struct refusal *why);
/*
 * A bare name removes the template, "name:tag" that tag, and "name@sha256:..." that release with
 * its tags. Sandboxes and checkpoints keep what they need.
 */
MUST_USE bool control_remove_template(struct control *control, const struct caller *caller,
                                      const char *reference, struct refusal *why);

struct pruning {
    uint64_t releases, cache_entries, freed_bytes;
};

/* Removes untagged releases and half-way images; with `cache`, all of the cache and the uploads. */
MUST_USE bool control_prune_templates(struct control *control, const struct caller *caller,
                                      bool cache, struct pruning *out, struct error *err);
