#include "store/imports.h"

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
