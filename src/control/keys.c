/* Idempotency. A key is written in the same transaction as its result. */
#include "base/clock.h"
#include "base/text.h"
#include "control/internal.h"

bool key_recall(struct transaction *tx, const char *org_id, const struct request_key *key,
                char result_id[ID_SIZE], struct refusal *why)
{
    struct key_record record;
    result_id[0] = '\0';
    if (!key->key[0])
        return true;
    if (!store_get_key(tx, org_id, key->key, &record, &why->error))
        return why->error.kind == ERR_NOT_FOUND;
    if (!text_equal(record.request, key->request))
        return refuse(why, ERR_CONFLICT, REASON_KEY_REUSED,
                      "this idempotency key was used for a different request");
    text_copy(result_id, ID_SIZE, record.result_id);
    return true;
}

bool key_remember_until(struct transaction *tx, const char *org_id, const struct request_key *key,
                        const char *result_id, int64_t expires_at, struct error *err)
{
    struct key_record record = {.expires_at = expires_at};
    text_copy(record.key, DIGEST_SIZE, key->key);
    text_copy(record.request, DIGEST_SIZE, key->request);
    text_copy(record.result_id, ID_SIZE, result_id);
    return !key->key[0] || store_put_key(tx, org_id, &record, err);
}

bool key_remember(struct transaction *tx, const char *org_id, const struct request_key *key,
                  const char *result_id, struct error *err)
{
    return key_remember_until(tx, org_id, key, result_id, clock_wall_ms() + KEY_KEPT_MS, err);
}
