#include "api/native/file_keys.h"

#include "base/text.h"
#include "control/refusal.h"

enum {
    RETRY_MS = 10
};

struct file_key {
    struct request_key request;
    int64_t kept_until_ms, replay_until_ms;
    bool running;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct file_key keys[FILE_KEYS_MAX];
static size_t key_count;

/* The key's entry, or a new one for it. NULL if all are running. */
static struct file_key *find_or_add(const struct request_key *request, int64_t now_ms)
{
    struct file_key *oldest = NULL;
    for (struct file_key *key = keys; key < keys + key_count; key++) {
        if ((key->running || key->kept_until_ms > now_ms) &&
            text_equal(key->request.key, request->key))
            return key;
        if (!key->running && (!oldest || key->kept_until_ms < oldest->kept_until_ms))
            oldest = key;
    }
    if (key_count < FILE_KEYS_MAX && (!oldest || oldest->kept_until_ms > now_ms))
        oldest = &keys[key_count++];
    if (oldest)
        *oldest = (struct file_key){*request};
    return oldest;
}

/* Leaves `out` empty if it has to wait. */
static bool try_turn(const struct request_key *request, int64_t now_ms, struct file_turn *out,
                     struct refusal *why)
{
    HOLD(&lock);
    struct file_key *key = find_or_add(request, now_ms);
    if (!key)
        return fail(&why->error, ERR_LIMIT, "%d file requests are running", FILE_KEYS_MAX);
    if (!text_equal(key->request.request, request->request))
        return refuse(why, ERR_CONFLICT, REASON_KEY_REUSED,
                      "this Idempotency-Key was used for another request");
    key->kept_until_ms = now_ms + FILE_KEY_KEPT_MS;
    if (!key->running)
        *out = (struct file_turn){key->replay_until_ms > now_ms, key};
    key->running = true;
    return true;
}

bool file_turn_begin(const struct request_key *key, int64_t now_ms, struct file_turn *out,
                     struct wait wait, struct refusal *why)
{
    while (try_turn(key, now_ms, out, why) && (out->key || wait_sleep(RETRY_MS, wait, &why->error)))
        if (out->key)
            return true;
    return false;
}

void file_turn_succeeded(struct file_turn *turn, int64_t now_ms)
{
    shared_turn_end(&turn->shared, true);
    HOLD(&lock);
    if (turn->key)
        turn->key->replay_until_ms = now_ms + FILE_KEY_REPLAY_MS;
}

void file_turn_end(struct file_turn *turn)
{
    shared_turn_end(&turn->shared, false);
    HOLD(&lock);
    if (turn->key)
        turn->key->running = false;
    *turn = (struct file_turn){0};
}
