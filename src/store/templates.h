/* Listing templates and their releases. */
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
