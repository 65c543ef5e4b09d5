#include "store/exposures.h"

#include "store/query.h"

#define COLUMNS "port, visibility, is_open, created_at, updated_at"

static const char *const visibilities[] = {[false] = "private", [true] = "public"};

bool store_put_exposure(struct transaction *tx, const char *sandbox_id,
                        const struct exposure *exposure, struct error *err)
{
    return query_run(tx,
                     "INSERT INTO exposures (sandbox_id, " COLUMNS ")"
                     " VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (sandbox_id, port)"
                     " DO UPDATE SET visibility = $3, is_open = $4, updated_at = $6",
                     SQL_VALUES(SQL_TEXT(sandbox_id), SQL_NUMBER(exposure->port),
                                SQL_TEXT(visibilities[exposure->is_public]),
                                SQL_NUMBER(exposure->is_open), SQL_NUMBER(exposure->created_at),
                                SQL_NUMBER(exposure->updated_at)),
                     err);
}

static bool read_exposure(struct row *row, void *context)
{
    struct exposure *exposure = context;
    exposure->port = (uint16_t)row_number(row);
    exposure->is_public = ROW_CHOICE(row, visibilities);
    exposure->is_open = row_number(row);
    exposure->created_at = row_number(row);
    exposure->updated_at = row_number(row);
    return true;
}

bool store_get_exposure(struct transaction *tx, const char *sandbox_id, uint16_t port,
                        struct exposure *out, struct error *err)
{
    return query_one(tx, "SELECT " COLUMNS " FROM exposures WHERE sandbox_id = $1 AND port = $2",
                     SQL_VALUES(SQL_TEXT(sandbox_id), SQL_NUMBER(port)), read_exposure, out,
                     "exposure", err);
}

static bool add_exposure(struct row *row, void *context)
{
    struct exposures *all = context;
    return read_exposure(row, &all->item[all->count++]) && all->count < EXPOSURES_MAX;
}

bool store_list_exposures(struct transaction *tx, const char *sandbox_id, struct exposures *out,
                          struct error *err)
{
    out->count = 0;
    return query_rows(tx, "SELECT " COLUMNS " FROM exposures WHERE sandbox_id = $1 ORDER BY port",
                      SQL_VALUES(SQL_TEXT(sandbox_id)), add_exposure, out, err);
}

bool store_count_exposures(struct transaction *tx, const char *sandbox_id, int64_t *count,
                           struct error *err)
{
    return query_rows(tx, "SELECT count(*) FROM exposures WHERE sandbox_id = $1",
                      SQL_VALUES(SQL_TEXT(sandbox_id)), read_number, count, err);
}

bool store_delete_closed_exposures(struct transaction *tx, const char *sandbox_id,
                                   struct error *err)
{
    return query_run(tx, "DELETE FROM exposures WHERE sandbox_id = $1 AND is_open = 0",
                     SQL_VALUES(SQL_TEXT(sandbox_id)), err);
}
