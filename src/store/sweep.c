/* Retention. Small batches keep each transaction short. */
#include "store/audit.h"
#include "store/query.h"

bool store_sweep(struct transaction *tx, int64_t now, bool *more, struct error *err)
{
    static const struct {
        const char *statement;
        int64_t age_ms;
    } sweeps[] = {
        {"DELETE FROM request_keys WHERE (org_id, key) IN (SELECT org_id, key FROM request_keys"
         " WHERE expires_at <= $1 LIMIT $2) RETURNING 1",
         0},
        {"DELETE FROM file_turns WHERE (org_id, key) IN (SELECT org_id, key FROM file_turns"
         " WHERE expires_at <= $1 LIMIT $2) RETURNING 1",
         0},
        {"DELETE FROM sessions WHERE id IN (SELECT id FROM sessions"
         " WHERE expires_at <= $1 LIMIT $2) RETURNING 1",
         0},
        /* A create that failed may have inherited some. Its record goes after the last of them. */
        {"DELETE FROM exposures WHERE (sandbox_id, port) IN (SELECT sandbox_id, port"
         " FROM sandboxes JOIN exposures ON sandbox_id = id"
         " WHERE forget_at > 0 AND forget_at <= $1 LIMIT $2) RETURNING 1",
         0},
        {"DELETE FROM sandboxes WHERE (org_id, id) IN (SELECT org_id, id FROM sandboxes"
         " WHERE forget_at > 0 AND forget_at <= $1"
         " AND NOT EXISTS (SELECT 1 FROM exposures WHERE sandbox_id = sandboxes.id)"
         " LIMIT $2) RETURNING 1",
         0},
        {"DELETE FROM operations WHERE (org_id, id) IN (SELECT org_id, id FROM operations"
         " WHERE completed_at > 0 AND completed_at <= $1 LIMIT $2) RETURNING 1",
         OPERATION_KEPT_MS},
        {"DELETE FROM tokens WHERE hash IN (SELECT hash FROM tokens"
         " WHERE forget_at > 0 AND forget_at <= $1 LIMIT $2) RETURNING 1",
         0},
        {"DELETE FROM passes WHERE hash IN (SELECT hash FROM passes"
         " WHERE expires_at <= $1 LIMIT $2) RETURNING 1",
         0},
        {"DELETE FROM audit WHERE (org_id, id) IN (SELECT org_id, id FROM audit"
         " WHERE happened_at <= $1 LIMIT $2) RETURNING 1",
         AUDIT_KEPT_MS},
    };
    *more = false;
    for (size_t i = 0; i < COUNT_OF(sweeps); i++) {
        uint64_t removed = 0;
        if (!query_rows(tx, sweeps[i].statement,
                        SQL_VALUES(SQL_NUMBER(now - sweeps[i].age_ms), SQL_NUMBER(SWEEP_BATCH)),
                        count_row, &removed, err))
            return false;
        *more |= removed == SWEEP_BATCH;
    }
    return true;
}
