#include "store/postgres_pool.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

#include <stdatomic.h>
#include <sys/queue.h>
#include <time.h>

#define OUT_OF_REACH "database: it is out of reach"

enum {
    /* One holds the lock and the next waits at the server. More would only use up connections. */
    MAX_PER_LOCK = 2,
    MAX_LOCKING = POOL_SIZE - 4,
    FREE_CONNECTION_WAIT_MS = 10 * 1000,
    PROBE_WAIT_MS = 1000,
    IDLE_KEPT_MS = 60 * 1000,
};

struct waiter {
    TAILQ_ENTRY(waiter) queue;
    const char *lock;
    pthread_cond_t served;
    struct pooled *given;
};

struct connection_pool {
    const char *url;
    pthread_mutex_t mutex;
    TAILQ_HEAD(, waiter) waiters;
    struct pooled slot[POOL_SIZE];

    atomic_bool ever_reached, unreachable;
    pthread_mutex_t probe_mutex; /* held by the one that dials meanwhile */
};

struct connection_pool *connections_new(const char *clean_url)
{
    struct connection_pool *pool = must_alloc(sizeof(*pool));
    pool->url = clean_url;
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_mutex_init(&pool->probe_mutex, NULL);
    TAILQ_INIT(&pool->waiters);
    return pool;
}

void connections_free(struct connection_pool *pool)
{
    for (size_t i = 0; i < POOL_SIZE; i++)
        link_close(&pool->slot[i].link);
    free(pool);
}

static struct timespec time_in(clockid_t clock, int64_t ms)
{
    struct timespec time;
    clock_gettime(clock, &time);
    int64_t ns = time.tv_nsec + ms * 1000000;
    return (struct timespec){time.tv_sec + ns / 1000000000, ns % 1000000000};
}

/* The first that is open, so that the last ones fall idle. */
static struct pooled *claim(struct connection_pool *pool, const char *lock)
{
    struct pooled *best = NULL;
    size_t locking = 0, alike = 0;
    for (struct pooled *each = pool->slot; each < pool->slot + POOL_SIZE; each++) {
        if (each->taken) {
            locking += each->lock[0] != 0;
            alike += text_equal(each->lock, lock);
        } else if (!best || (!best->link.connection && each->link.connection)) {
            best = each;
        }
    }
    if (!best || (lock[0] && (locking >= MAX_LOCKING || alike >= MAX_PER_LOCK)))
        return NULL;
    best->taken = true;
    text_copy(best->lock, sizeof(best->lock), lock);
    return best;
}

bool connections_take(struct connection_pool *pool, const char *lock, struct pooled **out,
                      struct error *err)
{
    HOLD(&pool->mutex);
    struct waiter waiter = {
        .lock = lock, .served = PTHREAD_COND_INITIALIZER, .given = claim(pool, lock)};
    if (!waiter.given) {
        const struct timespec end = time_in(CLOCK_MONOTONIC, FREE_CONNECTION_WAIT_MS);
        TAILQ_INSERT_TAIL(&pool->waiters, &waiter, queue);
        for (int status = 0; !waiter.given && status == 0;)
            status = pthread_cond_clockwait(&waiter.served, &pool->mutex, CLOCK_MONOTONIC, &end);
        TAILQ_REMOVE(&pool->waiters, &waiter, queue);
    }
    pthread_cond_destroy(&waiter.served);
    *out = waiter.given;
    return waiter.given || fail(err, ERR_UNAVAILABLE, "database: it is too busy, or too slow");
}

void connections_give(struct connection_pool *pool, struct pooled *pooled)
{
    HOLD(&pool->mutex);
    pooled->taken = false;
    pooled->idle_since = clock_steady_ms();
    struct waiter *waiter = NULL;
    TAILQ_FOREACH(waiter, &pool->waiters, queue)
    {
        if (!waiter->given && (waiter->given = claim(pool, waiter->lock))) {
            pthread_cond_signal(&waiter->served);
            break;
        }
    }
    for (struct pooled *each = pool->slot; each < pool->slot + POOL_SIZE; each++)
        if (!each->taken && each->idle_since < pooled->idle_since - IDLE_KEPT_MS)
            link_close(&each->link);
}

/* During an outage one thread waits out the time for connecting, and the others are told so. */
bool connections_dial(struct connection_pool *pool, struct pooled *pooled, struct error *err)
{
    const struct timespec end = time_in(CLOCK_REALTIME, PROBE_WAIT_MS);
    bool probing = pool->unreachable;
    if (probing && pthread_mutex_timedlock(&pool->probe_mutex, &end) != 0)
        return fail(err, ERR_UNAVAILABLE, OUT_OF_REACH);
    if (probing && !pool->unreachable) {
        pthread_mutex_unlock(&pool->probe_mutex);
        probing = false;
    }
    bool ok = link_open(&pooled->link, pool->url, err);
    bool was_unreachable = atomic_exchange(&pool->unreachable, !ok);
    if (probing)
        pthread_mutex_unlock(&pool->probe_mutex);
    if (ok)
        pool->ever_reached = true;
    if (ok || !pool->ever_reached)
        return ok;
    /* The cause names its address and our role, which is for the operator and not for clients. */
    if (!was_unreachable)
        log_warning("%s", err->text);
    return fail(err, ERR_UNAVAILABLE, OUT_OF_REACH);
}
