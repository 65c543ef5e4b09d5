#include "control/turns.h"

#include "base/clock.h"
#include "base/log.h"
#include "control/internal.h"
#include "store/turns.h"

enum {
    RETRY_FIRST_MS = 10,
    RETRY_MAX_MS = 500,
};

bool control_shares_turns(const struct control *control)
{
    return control->cluster != NULL;
}

/* Sets neither `*repeats` nor `taken_until` if it has to wait. */
static bool try_turn(struct store *store, const struct request_key *key, struct shared_turn *turn,
                     bool *repeats, struct refusal *why)
{
    struct error *err = &why->error;
    struct turn_record record = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(store, ACCESS_NOTE, turn->org_id, &tx, err) ||
        (!store_get_turn(&tx, turn->org_id, key->key, &record, err) && err->kind != ERR_NOT_FOUND))
        return false;
    int64_t now = clock_wall_ms();
    if (record.expires_at > now && !text_equal(record.request, key->request))
        return refuse(why, ERR_CONFLICT, REASON_KEY_REUSED,
                      "this Idempotency-Key was used for another request");
    if (record.taken_until > now)
        return true;
    *repeats = record.replay_until > now;
    text_copy(record.key, DIGEST_SIZE, key->key);
    text_copy(record.request, DIGEST_SIZE, key->request);
    turn->taken_until = record.taken_until = *repeats ? 0 : now + TURN_TAKEN_MAX_MS;
    record.expires_at = now + FILE_KEY_KEPT_MS;
    return store_put_turn(&tx, turn->org_id, &record, err) && store_commit(&tx, err);
}

bool control_take_turn(struct control *control, const struct caller *caller,
                       const struct request_key *key, struct shared_turn *out, bool *repeats,
                       struct wait wait, struct refusal *why)
{
    text_copy(out->org_id, ID_SIZE, caller->org_id);
    text_copy(out->key, DIGEST_SIZE, key->key);
    *repeats = false;
    for (int64_t pause_ms = RETRY_FIRST_MS; try_turn(control->store, key, out, repeats, why);
         pause_ms = MIN_OF(2 * pause_ms, RETRY_MAX_MS)) {
        out->control = out->taken_until ? control : NULL;
        if (out->control || *repeats)
            return true;
        if (!wait_sleep(pause_ms, wait, &why->error))
            break;
    }
    return false;
}

static bool record_end(const struct shared_turn *turn, bool succeeded, struct error *err)
{
    struct turn_record record;
    autorollback struct transaction tx = {0};
    enum access access = succeeded ? ACCESS_PROMISE : ACCESS_NOTE;
    if (!store_begin_for(turn->control->store, access, turn->org_id, &tx, err) ||
        !store_get_turn(&tx, turn->org_id, turn->key, &record, err))
        return err->kind == ERR_NOT_FOUND;
    /* It took so long that another has the turn now. */
    if (record.taken_until != turn->taken_until)
        return true;
    record.taken_until = 0;
    record.replay_until = succeeded ? clock_wall_ms() + FILE_KEY_REPLAY_MS : 0;
    return store_put_turn(&tx, turn->org_id, &record, err) && store_commit(&tx, err) &&
           store_sync(turn->control->store, err);
}

void shared_turn_end(struct shared_turn *turn, bool succeeded)
{
    struct error err;
    if (turn->control && !record_end(turn, succeeded, &err))
        log_warning("record the end of a file request: %s", err.text);
    turn->control = NULL;
}
