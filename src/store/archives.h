/* The records of archives: copies, in the bucket, of machines at rest and of captures. */
#pragma once

#include "store/store.h"

#define ARCHIVE_ID_PREFIX "arc_"

struct archive {
    char id[ID_SIZE], org_id[ID_SIZE];
    char base_id[ID_SIZE]; /* whose memory it needs; "" if it has none */
    json_t *needs; /* the traits of the host that saved its memory; no object if it has none */
    int64_t size;  /* the most that loading it takes of a disk */
    int64_t created_at;
};

/* Start from {0}. */
#define autoarchive __attribute__((cleanup(archive_record_free)))
void archive_record_free(struct archive *archive);

MUST_USE bool store_get_archive(struct transaction *tx, const char *id, struct archive *out,
                                struct error *err);
/* In the transaction that makes a record name it. One that is never kept is removed in time. */
MUST_USE bool store_keep_archive(struct transaction *tx, const char *id, struct error *err);
/* No record names it any more, so its objects will be removed. "" is ignored. */
MUST_USE bool store_drop_archive(struct transaction *tx, const char *id, struct error *err);

/* For archive_save and the sweeper. Unless it is kept, it is dropped at `expires_at`. */
MUST_USE bool store_add_archive(struct transaction *tx, const struct archive *archive,
                                int64_t expires_at, struct error *err);
MUST_USE bool store_size_archive(struct transaction *tx, const char *id, int64_t size,
                                 struct error *err);
/* In a transaction of store_begin. Sets `*more` if it hit SWEEP_BATCH. */
MUST_USE bool store_expire_archives(struct transaction *tx, int64_t now, bool *more,
                                    struct error *err);
