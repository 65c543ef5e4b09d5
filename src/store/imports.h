/* Moving a single machine's records into a cluster's empty database. */
#pragma once

#include "store/store.h"

/* A database has at most one. Members wait while it is not completed. */
struct import_record {
    int64_t started_at, completed_at;
};

MUST_USE bool store_get_import(struct transaction *tx, struct import_record *out,
                               struct error *err);
MUST_USE bool store_put_import(struct transaction *tx, const struct import_record *import,
                               struct error *err);

/* On the single machine's records. */

/* Adds, in words, up to `limit` each of the sandboxes, operations and builds that are not at rest.
 */
MUST_USE bool store_list_restless(struct transaction *tx, size_t limit, struct names *out,
                                  struct error *err);

/* A sandbox or a checkpoint that has a machine. */
struct holding {
    bool is_checkpoint;
    char org_id[ID_SIZE], id[ID_SIZE], machine_id[ID_SIZE];
    char archive_id[ID_SIZE];
};

/* Start from {0}, and free `item`. */
struct holdings {
    struct holding *item;
    size_t count;
};

MUST_USE bool store_list_holdings(struct transaction *tx, struct holdings *out, struct error *err);
/* From now on its archive stands for its machine. */
MUST_USE bool store_give_archive(struct transaction *tx, const struct holding *holding,
                                 struct error *err);
/* Adds the digest of each that is noted. */
MUST_USE bool store_list_blobs(struct transaction *tx, struct names *digests, struct error *err);
MUST_USE bool store_uncache_blob(struct transaction *tx, const char *digest, struct error *err);
/* Takes every record off the machine's node, and drops the checkpoints that only awaited removal.
 */
MUST_USE bool store_leave_node(struct transaction *tx, struct error *err);

/* On the cluster's. */

/* Every cluster that a member has served has one. */
MUST_USE bool store_has_orgs(struct transaction *tx, bool *out, struct error *err);
/*
 * Copies the rows of every table from SQLite to PostgreSQL, which must have the same schema. A row
 * that is there already stays. Free `statements` only once both stores are closed.
 */
MUST_USE bool store_copy_records(struct transaction *from, struct transaction *to,
                                 struct names *statements, uint64_t *count, struct error *err);
