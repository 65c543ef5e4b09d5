#include "store/sandbox_ids.h"

#include "store/query.h"

/* Sorts after every id, in any collation. */
#define BEYOND_NEWEST SANDBOX_ID_PREFIX "g"

bool store_list_sandbox_ids(struct transaction *tx, const char *before_id, size_t limit,
                            struct names *out, struct error *err)
{
    return query_rows(
        tx, "SELECT id FROM sandboxes WHERE id < $1 ORDER BY id DESC LIMIT $2",
        SQL_VALUES(SQL_TEXT(before_id ? before_id : BEYOND_NEWEST), SQL_NUMBER((int64_t)limit)),
        collect_name, out, err);
}
