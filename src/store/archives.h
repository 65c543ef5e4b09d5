/* The records of archives: copies, in the bucket, of machines at rest and of captures. */
#pragma once

#include "store/store.h"

#define ARCHIVE_ID_PREFIX "arc_"

struct archive {
    char id[ID_SIZE], org_id[ID_SIZE];
    json_t *needs; /* the traits of the host that saved its memory; no object if it has none */
    int64_t size, created_at;
};

/* Start from {0}. */
#define autoarchive __attribute__((cleanup(archive_free)))
void archive_free(struct archive *archive);

MUST_USE bool store_get_archive(struct transaction *tx, const char *id, struct archive *out,
                                struct error *err);
/* In the transaction that makes a record name it. One that is never kept is removed in time. */
MUST_USE bool store_keep_archive(struct transaction *tx, const char *id, struct error *err);
/* No record names it any more, so its objects will be removed. "" is ignored. */
MUST_USE bool store_drop_archive(struct transaction *tx, const char *id, struct error *err);
