#include "store/cleanup_pause.h"

#include "store/query.h"

bool store_pause_cleanup(struct transaction *tx, int64_t ends_at, struct error *err)
{
    return query_run(tx, "DELETE FROM cleanup_pauses", SQL_NO_VALUES, err) &&
           query_run(tx, "INSERT INTO cleanup_pauses (ends_at) VALUES ($1)",
                     SQL_VALUES(SQL_NUMBER(ends_at)), err);
}
