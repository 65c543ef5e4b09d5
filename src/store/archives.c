#include "store/archives.h"

#include "store/objects.h"
#include "store/query.h"

void archive_record_free(struct archive *archive)
{
    json_decref(archive->needs);
    *archive = (struct archive){0};
}

bool store_add_archive(struct transaction *tx, const struct archive *archive, int64_t expires_at,
                       struct error *err)
{
    autobuf struct buf needs = {0};
    return query_run(tx,
                     "INSERT INTO archives (id, org_id, base_id, needs, size, created_at,"
                     " expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7)",
                     SQL_VALUES(SQL_TEXT(archive->id), SQL_TEXT(archive->org_id),
                                SQL_TEXT(archive->base_id), sql_json(&needs, archive->needs),
                                SQL_NUMBER(archive->size), SQL_NUMBER(archive->created_at),
                                SQL_NUMBER(expires_at)),
                     err);
}

bool store_size_archive(struct transaction *tx, const char *id, int64_t size, struct error *err)
{
    return query_run(tx, "UPDATE archives SET size = $2 WHERE id = $1",
                     SQL_VALUES(SQL_TEXT(id), SQL_NUMBER(size)), err);
}

static bool read_archive(struct row *row, void *context)
{
    struct archive *archive = context;
    ROW_TEXT(row, archive->id);
    ROW_TEXT(row, archive->org_id);
    ROW_TEXT(row, archive->base_id);
    row_json(row, &archive->needs);
    archive->size = row_number(row);
    archive->created_at = row_number(row);
    return true;
}

bool store_get_archive(struct transaction *tx, const char *id, struct archive *out,
                       struct error *err)
{
    return query_one(
        tx, "SELECT id, org_id, base_id, needs, size, created_at FROM archives WHERE id = $1",
        SQL_VALUES(SQL_TEXT(id)), read_archive, out, "archive", err);
}

bool store_keep_archive(struct transaction *tx, const char *id, struct error *err)
{
    int64_t found = 0;
    return query_one(tx, "UPDATE archives SET expires_at = 0 WHERE id = $1 RETURNING 1",
                     SQL_VALUES(SQL_TEXT(id)), read_number, &found, "archive", err);
}

bool store_drop_archive(struct transaction *tx, const char *id, struct error *err)
{
    return !id[0] ||
           (query_run(tx, "DELETE FROM archives WHERE id = $1", SQL_VALUES(SQL_TEXT(id)), err) &&
            store_end_holds(tx, id, err));
}

bool store_expire_archives(struct transaction *tx, int64_t now, bool *more, struct error *err)
{
    autonames struct names ids = {0};
    if (!query_rows(tx,
                    "SELECT id FROM archives WHERE expires_at > 0 AND expires_at <= $1"
                    " ORDER BY expires_at LIMIT $2",
                    SQL_VALUES(SQL_NUMBER(now), SQL_NUMBER(SWEEP_BATCH)), collect_name, &ids, err))
        return false;
    *more |= ids.count == SWEEP_BATCH;
    for (size_t i = 0; i < ids.count; i++)
        if (!store_drop_archive(tx, ids.name[i], err))
            return false;
    return true;
}
