#include "store/pools.h"

#include "store/query.h"

#define KEY "org_id, template_reference, vcpus, memory_mib, disk_mib"

bool store_put_pool(struct transaction *tx, const struct stored_pool *pool, struct error *err)
{
    const struct resources *shape = &pool->resources;
    return query_run(tx,
                     pool->size ? "INSERT INTO pools (" KEY ", size)"
                                  " VALUES ($1, $2, $3, $4, $5, $6)"
                                  " ON CONFLICT (" KEY ") DO UPDATE SET size = $6"
                                : "DELETE FROM pools WHERE (" KEY ") = ($1, $2, $3, $4, $5)",
                     SQL_VALUES(SQL_TEXT(pool->org_id), SQL_TEXT(pool->template_reference),
                                SQL_NUMBER(shape->vcpus), SQL_NUMBER(shape->memory_mib),
                                SQL_NUMBER(shape->disk_mib), SQL_NUMBER(pool->size)),
                     err);
}

static bool read_pool(struct row *row, void *context)
{
    struct stored_pool **next = context;
    struct stored_pool *pool = (*next)++;
    ROW_TEXT(row, pool->org_id);
    ROW_TEXT(row, pool->template_reference);
    row_resources(row, &pool->resources);
    pool->size = (uint32_t)row_number(row);
    return true;
}

bool store_list_pools(struct transaction *tx, size_t limit, struct stored_pool *out, size_t *count,
                      struct error *err)
{
    struct stored_pool *next = out;
    bool ok = query_rows(tx, "SELECT " KEY ", size FROM pools ORDER BY " KEY " LIMIT $1",
                         SQL_VALUES(SQL_NUMBER((int64_t)limit)), read_pool, (void *)&next, err);
    *count = (size_t)(next - out);
    return ok;
}
