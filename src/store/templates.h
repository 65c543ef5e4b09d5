/* Templates, their releases and their tags. */
#pragma once

#include "store/store.h"

struct stored_template {
    char name[TEMPLATE_NAME_MAX + 1];
    int64_t created_at, updated_at; /* of its first release, and of its last */
};

/* The first whose name is `from` or sorts after it; or with `inclusive` false, only after it. */
MUST_USE bool store_find_template(struct transaction *tx, const char *org_id, const char *from,
                                  bool inclusive, struct stored_template *out, struct error *err);

/* A release comes once for each of its tags, or else once with the tag "". */
struct stored_release {
    char tag[TEMPLATE_TAG_MAX + 1];
    char digest[DIGEST_SIZE];
    int64_t created_at;
};

/* Fills in at most `limit`: those with a tag first, and then the newest first. */
MUST_USE bool store_list_releases(struct transaction *tx, const char *org_id, const char *name,
                                  size_t limit, struct stored_release *out, size_t *count,
                                  struct error *err);

/* Names a release. */
struct release_key {
    const char *org_id, *name, *digest;
};

/* A release that is there already keeps the provenance that it has. */
MUST_USE bool store_add_release(struct transaction *tx, struct release_key key,
                                const char *manifest, const json_t *provenance, struct error *err);
MUST_USE bool store_copy_release(struct transaction *tx, struct release_key key,
                                 const char *new_name, struct error *err);
MUST_USE bool store_get_provenance(struct transaction *tx, struct release_key key, json_t **out,
                                   int64_t *created_at, struct error *err);

MUST_USE bool store_put_tag(struct transaction *tx, struct release_key key, const char *tag,
                            struct error *err);
MUST_USE bool store_delete_tag(struct transaction *tx, const char *org_id, const char *name,
                               const char *tag, struct error *err);
/* Appends to an array. */
MUST_USE bool store_list_tags(struct transaction *tx, struct release_key key, json_t *tags,
                              struct error *err);

/*
 * A retired release has lost its name and its tags, but its digest still finds it, for the
 * sandboxes and checkpoints that came from it. A digest of "" is each of the name's releases.
 */
MUST_USE bool store_retire_releases(struct transaction *tx, struct release_key key,
                                    struct error *err);
/* Those that no tag and no pool names. */
MUST_USE bool store_retire_untagged(struct transaction *tx, const char *org_id, uint64_t *count,
                                    struct error *err);
/* Deletes the retired releases that nothing came from, and appends [org_id, manifest] for each. */
MUST_USE bool store_drop_retired(struct transaction *tx, json_t *dropped, struct error *err);

typedef void manifest_visitor(void *context, const json_t *manifest);

/* Of every organisation, retired or not. */
MUST_USE bool store_list_manifests(struct transaction *tx, manifest_visitor *visit, void *context,
                                   struct error *err);

/* The manifests of the stock template that a cluster's workers have ever come with. */
MUST_USE bool store_see_stock(struct transaction *tx, const char *digest, struct error *err);
MUST_USE bool store_has_seen_stock(struct transaction *tx, const char *digest, bool *seen,
                                   struct error *err);
