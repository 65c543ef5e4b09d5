#include "store/imports.h"

#include "store/builds.h"
#include "store/query.h"

static bool read_import(struct row *row, void *context)
{
    struct import_record *import = context;
    import->started_at = row_number(row);
    import->completed_at = row_number(row);
    return true;
}

bool store_get_import(struct transaction *tx, struct import_record *out, struct error *err)
{
    return query_one(tx, "SELECT started_at, completed_at FROM imports", SQL_NO_VALUES, read_import,
                     out, "import", err);
}

bool store_put_import(struct transaction *tx, const struct import_record *import, struct error *err)
{
    return query_run(tx, "DELETE FROM imports", SQL_NO_VALUES, err) &&
           query_run(tx, "INSERT INTO imports (started_at, completed_at) VALUES ($1, $2)",
                     SQL_VALUES(SQL_NUMBER(import->started_at), SQL_NUMBER(import->completed_at)),
                     err);
}

static bool read_words(struct row *row, void *names)
{
    char words[2 * ERROR_TEXT_SIZE];
    ROW_TEXT(row, words);
    names_add(names, words);
    return true;
}

bool store_list_restless(struct transaction *tx, size_t limit, struct names *out, struct error *err)
{
    static const char *const statements[] = {
        "SELECT 'sandbox ' || id || CASE WHEN name = '' THEN '' ELSE ' (' || name || ')' END"
        " || ' is ' || state FROM sandboxes"
        " WHERE state NOT IN ('suspended', 'stopped', 'failed') ORDER BY id LIMIT $1",
        "SELECT 'operation ' || id || ', a ' || verb || ' of ' || sandbox_id || ', is ' || state"
        " FROM operations WHERE completed_at = 0 ORDER BY id LIMIT $1",
        "SELECT 'build ' || id || ' of ' || name || ' is ' || state FROM builds"
        " WHERE completed_at = 0 AND state <> $2 ORDER BY id LIMIT $1",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        if (!query_rows(
                tx, statements[i],
                SQL_VALUES(SQL_NUMBER((int64_t)limit), SQL_TEXT(build_state_names[BUILD_WAITING])),
                read_words, out, err))
            return false;
    return true;
}

static bool read_holding(struct row *row, void *context)
{
    struct holdings *list = context;
    /* The room doubles at each power of two. */
    if (!(list->count & (list->count - 1)))
        list->item = must_realloc(list->item, 2 * (list->count + 1) * sizeof(*list->item));
    struct holding *holding = &list->item[list->count++];
    *holding = (struct holding){.is_checkpoint = row_number(row)};
    ROW_TEXT(row, holding->org_id);
    ROW_TEXT(row, holding->id);
    ROW_TEXT(row, holding->machine_id);
    return true;
}

bool store_list_holdings(struct transaction *tx, struct holdings *out, struct error *err)
{
    return query_rows(tx,
                      "SELECT 0, org_id, id, machine_id FROM sandboxes WHERE machine_id <> ''"
                      " UNION ALL SELECT 1, org_id, id, machine_id FROM checkpoints"
                      " WHERE machine_id <> ''",
                      SQL_NO_VALUES, read_holding, out, err);
}

bool store_give_archive(struct transaction *tx, const struct holding *holding, struct error *err)
{
    return query_run(
        tx,
        holding->is_checkpoint
            ? "UPDATE checkpoints SET archive_id = $3 WHERE org_id = $1 AND id = $2"
            : "UPDATE sandboxes SET archive_id = $3, archived = 1, machine_id = ''"
              " WHERE org_id = $1 AND id = $2",
        SQL_VALUES(SQL_TEXT(holding->org_id), SQL_TEXT(holding->id), SQL_TEXT(holding->archive_id)),
        err);
}

bool store_list_blobs(struct transaction *tx, struct names *digests, struct error *err)
{
    return query_rows(tx, "SELECT digest FROM blobs", SQL_NO_VALUES, read_words, digests, err);
}

bool store_uncache_blob(struct transaction *tx, const char *digest, struct error *err)
{
    return query_run(tx, "DELETE FROM cache_entries WHERE digest = $1",
                     SQL_VALUES(SQL_TEXT(digest)), err);
}

bool store_leave_node(struct transaction *tx, struct error *err)
{
    return query_script(tx,
                        "UPDATE sandboxes SET node_id = '';"
                        "UPDATE operations SET node_id = '' WHERE node_id <> '';"
                        "DELETE FROM checkpoints WHERE state = 'discarded';",
                        err);
}

bool store_has_orgs(struct transaction *tx, bool *out, struct error *err)
{
    int64_t count = 0;
    bool counted =
        query_rows(tx, "SELECT count(*) FROM orgs", SQL_NO_VALUES, read_number, &count, err);
    *out = count > 0;
    return counted;
}
