#include "store/cluster_keys.h"

#include "store/query.h"

bool store_put_cluster_keys(struct transaction *tx, const json_t *sealed, struct error *err)
{
    autobuf struct buf text = {0};
    return query_run(tx,
                     "INSERT INTO cluster_keys (id, sealed) VALUES (1, $1)"
                     " ON CONFLICT (id) DO UPDATE SET sealed = $1",
                     SQL_VALUES(sql_json(&text, sealed)), err);
}

bool store_get_cluster_keys(struct transaction *tx, json_t **sealed, struct error *err)
{
    return query_one(tx, "SELECT sealed FROM cluster_keys", SQL_NO_VALUES, read_json,
                     (void *)sealed, "cluster", err);
}
