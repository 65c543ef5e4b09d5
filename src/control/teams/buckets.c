#include "control/teams/buckets.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/text.h"

enum {
    SLOTS_SEARCHED = 16,
};

void buckets_init(struct buckets *buckets)
{
    pthread_mutex_init(&buckets->mutex, NULL);
}

/* Clients choose some names, and must not be able to pick one that shares another's bucket. */
static uint64_t hash_of(const char *name)
{
    char digest[DIGEST_SIZE];
    digest_bytes(digest, text_slice(name));
    digest[2 * sizeof(uint64_t)] = '\0';
    return strtoull(digest, NULL, 16);
}

/* The name's own slot, or else the one that is least missed. */
static struct bucket_slot *find_slot(struct buckets *buckets, uint64_t hash)
{
    struct bucket_slot *fullest = &buckets->slot[hash % BUCKET_SLOTS];
    for (size_t i = 0; i < SLOTS_SEARCHED; i++) {
        struct bucket_slot *slot = &buckets->slot[(hash % BUCKET_SLOTS + i) % BUCKET_SLOTS];
        if (slot->name_hash == hash)
            return slot;
        if (slot->full_at_ns < fullest->full_at_ns)
            fullest = slot;
    }
    return fullest;
}

bool buckets_take(struct buckets *buckets, const char *name, struct rate rate, int64_t now_ms)
{
    const uint64_t hash = hash_of(name);
    const int64_t now = now_ms * NS_PER_MS;
    HOLD(&buckets->mutex);
    struct bucket_slot *slot = find_slot(buckets, hash);
    int64_t full_at = slot->name_hash == hash ? MAX_OF(slot->full_at_ns, now) : now;
    full_at += rate.interval_ns;
    if (full_at - now > rate.burst * rate.interval_ns)
        return false;
    *slot = (struct bucket_slot){hash, full_at};
    return true;
}

void buckets_give_back(struct buckets *buckets, const char *name, struct rate rate)
{
    const uint64_t hash = hash_of(name);
    HOLD(&buckets->mutex);
    struct bucket_slot *slot = find_slot(buckets, hash);
    if (slot->name_hash == hash)
        slot->full_at_ns -= rate.interval_ns;
}
