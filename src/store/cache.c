#include "store/cache.h"

#include "store/query.h"

#define CACHE_KEY(key) SQL_TEXT((key).org_id), SQL_TEXT(kind_names[(key).kind]), SQL_TEXT((key).key)

static const char *const kind_names[CACHE_KIND_COUNT] = {
    [CACHE_UPLOAD] = "upload", [CACHE_ALIAS] = "alias", [CACHE_PULLED] = "pulled",
    [CACHE_STEP] = "step",     [CACHE_ROOT] = "root",   [CACHE_FLAT] = "flat",
};

void cache_entry_free(struct cache_entry *entry)
{
    json_decref(entry->detail);
    *entry = (struct cache_entry){0};
}

bool store_put_cached(struct transaction *tx, struct cache_key key, const struct cache_entry *entry,
                      int64_t expires_at, struct error *err)
{
    autobuf struct buf detail = {0};
    return query_run(tx,
                     "INSERT INTO cache_entries (org_id, kind, key, digest, detail, expires_at)"
                     " VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (org_id, kind, key)"
                     " DO UPDATE SET digest = $4, detail = $5, expires_at = $6",
                     SQL_VALUES(CACHE_KEY(key), SQL_TEXT(entry->digest),
                                sql_json(&detail, entry->detail), SQL_NUMBER(expires_at)),
                     err);
}

static bool read_entry(struct row *row, void *context)
{
    struct cache_entry *entry = context;
    ROW_TEXT(row, entry->digest);
    row_json(row, &entry->detail);
    return true;
}

bool store_use_cached(struct transaction *tx, struct cache_key key, int64_t expires_at,
                      struct cache_entry *out, struct error *err)
{
    return query_one(tx,
                     "UPDATE cache_entries SET expires_at = $4"
                     " WHERE org_id = $1 AND kind = $2 AND key = $3 RETURNING digest, detail",
                     SQL_VALUES(CACHE_KEY(key), SQL_NUMBER(expires_at)), read_entry, out, "upload",
                     err);
}

bool store_expire_cached(struct transaction *tx, int64_t now, uint64_t *count, struct error *err)
{
    return query_rows(tx,
                      "DELETE FROM cache_entries WHERE (org_id, kind, key) IN (SELECT org_id, kind,"
                      " key FROM cache_entries WHERE expires_at <= $1 LIMIT $2) RETURNING 1",
                      SQL_VALUES(SQL_NUMBER(now), SQL_NUMBER(SWEEP_BATCH)), count_row, count, err);
}

bool store_clear_cached(struct transaction *tx, const char *org_id, enum cache_kind kind,
                        uint64_t *count, struct error *err)
{
    return query_rows(tx, "DELETE FROM cache_entries WHERE org_id = $1 AND kind = $2 RETURNING 1",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(kind_names[kind])), count_row, count,
                      err);
}

bool store_evict_cached(struct transaction *tx, uint64_t *count, struct error *err)
{
    return query_rows(tx,
                      "DELETE FROM cache_entries WHERE (org_id, kind, key) IN (SELECT org_id, kind,"
                      " key FROM cache_entries WHERE kind NOT IN ('upload', 'alias')"
                      " ORDER BY expires_at LIMIT 1) RETURNING 1",
                      SQL_NO_VALUES, count_row, count, err);
}

bool store_uncache_root(struct transaction *tx, const char *org_id, const char *digest,
                        uint64_t *count, struct error *err)
{
    return query_rows(tx,
                      "DELETE FROM cache_entries WHERE digest = $2 AND org_id = $1"
                      " AND kind IN ('root', 'flat') RETURNING 1",
                      SQL_VALUES(SQL_TEXT(org_id), SQL_TEXT(digest)), count_row, count, err);
}

bool store_note_blob(struct transaction *tx, const char *digest, bool was_template,
                     struct error *err)
{
    return query_run(tx,
                     "INSERT INTO blobs (digest, was_template) VALUES ($1, $2) ON CONFLICT (digest)"
                     " DO UPDATE SET was_template = blobs.was_template | $2",
                     SQL_VALUES(SQL_TEXT(digest), SQL_NUMBER(was_template)), err);
}

bool store_forget_blob(struct transaction *tx, const char *digest, struct error *err)
{
    return query_run(tx, "DELETE FROM blobs WHERE digest = $1", SQL_VALUES(SQL_TEXT(digest)), err);
}

static bool read_blob(struct row *row, void *blobs)
{
    char digest[DIGEST_SIZE];
    ROW_TEXT(row, digest);
    json_object_set_new(blobs, digest, json_boolean(row_number(row)));
    return true;
}

bool store_list_uncached_blobs(struct transaction *tx, json_t *out, struct error *err)
{
    return query_rows(tx,
                      "SELECT digest, was_template FROM blobs WHERE NOT EXISTS"
                      " (SELECT 1 FROM cache_entries WHERE cache_entries.digest = blobs.digest)"
                      " AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.subject = blobs.digest)",
                      SQL_NO_VALUES, read_blob, out, err);
}
