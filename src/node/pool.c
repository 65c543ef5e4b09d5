#include "node/pool.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "node/machine.h"

enum {
    /* Keeps a refill from competing with the first command of the sandbox that caused it. */
    REST_AFTER_TAKE_MS = 100,
    /* Leaves the memory to the sandbox that it was given up for. */
    REST_AFTER_YIELD_MS = 5000,
    REST_AFTER_FAILURE_MS = 30000,
};

struct shelf {
    struct machine_spec spec;
    uint32_t target;
    uint32_t count;
    char ids[POOL_MAX_SIZE][ID_SIZE];
    struct shelf *next;
};

static struct shelf *find_shelf(struct pool *pool, const struct machine_spec *spec)
{
    struct shelf *shelf = pool->first;
    while (shelf &&
           !(text_equal(shelf->spec.rootfs, spec->rootfs) && shelf->spec.vcpus == spec->vcpus &&
             shelf->spec.memory_mib == spec->memory_mib && shelf->spec.disk_mib == spec->disk_mib))
        shelf = shelf->next;
    return shelf;
}

static void remove_at(struct shelf *shelf, size_t index, char id[ID_SIZE])
{
    memcpy(id, shelf->ids[index], ID_SIZE);
    shelf->count--;
    memmove(shelf->ids[index], shelf->ids[shelf->count], ID_SIZE);
}

static void rest(struct pool *pool, int64_t duration_ms)
{
    pool->rest_until_ms = clock_steady_ms() + duration_ms;
    event_raise(pool->wake_event);
}

/* What the refiller does next: remove `surplus`, else fill `shelf`, else sleep. */
struct chore {
    bool stop;
    char surplus[ID_SIZE];
    struct shelf *shelf;
    struct wait sleep;
};

static struct chore next_chore(struct pool *pool)
{
    HOLD(&pool->lock);
    event_clear(pool->wake_event);
    struct chore chore = {.stop = pool->stopping, .sleep = wait_until_canceled(-1)};
    struct shelf *emptiest = NULL;
    for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next) {
        if (shelf->count > (pool->stopping ? 0 : shelf->target)) {
            remove_at(shelf, 0, chore.surplus);
            return chore;
        }
        if (shelf->count < shelf->target && (!emptiest || shelf->count < emptiest->count))
            emptiest = shelf;
    }
    if (!emptiest || pool->stopping)
        return chore;
    if (clock_steady_ms() < pool->rest_until_ms) {
        chore.sleep.deadline_ms = pool->rest_until_ms;
        return chore;
    }
    event_clear(pool->cancel_event);
    pool->refilling = true;
    chore.shelf = emptiest;
    return chore;
}

static void refill(struct pool *pool, struct shelf *shelf)
{
    struct wait wait = wait_until_canceled(pool->cancel_event);
    struct error err;
    char id[ID_SIZE];
    bool made = bases_clone(pool->bases, &shelf->spec, true, id, wait, &err) &&
                machine_warm_up(pool->bases->site, id, shelf->spec.disk_mib, wait, &err);
    if (!made && err.kind != ERR_CANCELED && err.kind != ERR_CAPACITY)
        log_warning("refill the pool: %s", err.text);

    HOLD(&pool->lock);
    if (made)
        memcpy(shelf->ids[shelf->count++], id, ID_SIZE);
    else if (err.kind != ERR_CANCELED)
        rest(pool, REST_AFTER_FAILURE_MS);
    pool->refilling = false;
    pthread_cond_broadcast(&pool->changed);
}

static void *tend(void *context)
{
    struct pool *pool = context;
    for (;;) {
        struct chore chore = next_chore(pool);
        struct error rested;
        if (chore.surplus[0])
            machine_discard(pool->bases->site, chore.surplus);
        else if (chore.stop)
            return NULL;
        else if (chore.shelf)
            refill(pool, chore.shelf);
        else
            IGNORE(wait_fd(pool->wake_event, POLLIN, chore.sleep, &rested));
    }
}

bool pool_start(struct pool *pool, struct bases *bases, struct error *err)
{
    autoclose int wake = -1;
    autoclose int cancel = -1;
    if (!event_open(&wake, err) || !event_open(&cancel, err))
        return false;
    *pool = (struct pool){bases, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                          .wake_event = wake, .cancel_event = cancel};
    errno = pthread_create(&pool->refiller, NULL, tend, pool);
    if (errno)
        return fail_errno(err, "start a thread");
    wake = cancel = -1;
    pool->started = true;
    return true;
}

void pool_stop(struct pool *pool)
{
    if (!pool->started)
        return;
    {
        HOLD(&pool->lock);
        pool->stopping = true;
        event_raise(pool->cancel_event);
        event_raise(pool->wake_event);
    }
    pthread_join(pool->refiller, NULL);
    HOLD(&pool->lock);
    while (pool->first) {
        struct shelf *shelf = pool->first;
        pool->first = shelf->next;
        free(shelf);
    }
    fd_drop(&pool->wake_event);
    fd_drop(&pool->cancel_event);
    pool->started = false;
}

void pool_set(struct pool *pool, const struct machine_spec *spec, uint32_t count)
{
    HOLD(&pool->lock);
    struct shelf *shelf = find_shelf(pool, spec);
    if (!shelf) {
        shelf = must_alloc(sizeof(*shelf));
        shelf->spec = *spec;
        shelf->next = pool->first;
        pool->first = shelf;
    }
    shelf->target = MIN_OF(count, (uint32_t)POOL_MAX_SIZE);
    rest(pool, 0);
}

bool pool_take(struct pool *pool, const struct machine_spec *spec, char id[ID_SIZE])
{
    HOLD(&pool->lock);
    struct shelf *shelf = find_shelf(pool, spec);
    if (!shelf || !shelf->count)
        return false;
    bool was_full = shelf->count >= shelf->target;
    remove_at(shelf, 0, id);
    /* Only once, or a steady run of creates would put the refill off until the pool is empty. */
    if (was_full)
        rest(pool, REST_AFTER_TAKE_MS);
    return true;
}

/* Removes this machine, or with `wanted` NULL any one. */
static bool withdraw(struct pool *pool, const char *wanted, char id[ID_SIZE])
{
    for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next) {
        for (size_t i = 0; i < shelf->count; i++) {
            if (!wanted || text_equal(shelf->ids[i], wanted)) {
                remove_at(shelf, i, id);
                rest(pool, REST_AFTER_YIELD_MS);
                return true;
            }
        }
    }
    return false;
}

bool pool_forget(struct pool *pool, const char *id)
{
    char found[ID_SIZE];
    {
        HOLD(&pool->lock);
        if (!withdraw(pool, id, found))
            return false;
    }
    machine_discard(pool->bases->site, found);
    return true;
}

bool pool_yield(struct pool *pool)
{
    char id[ID_SIZE];
    {
        HOLD(&pool->lock);
        if (pool->refilling) {
            rest(pool, REST_AFTER_YIELD_MS);
            event_raise(pool->cancel_event);
            pthread_cond_wait(&pool->changed, &pool->lock);
            return true;
        }
        if (!withdraw(pool, NULL, id))
            return false;
    }
    machine_discard(pool->bases->site, id);
    return true;
}

void pool_retry(struct pool *pool)
{
    HOLD(&pool->lock);
    if (pool->rest_until_ms > clock_steady_ms() + REST_AFTER_TAKE_MS)
        rest(pool, REST_AFTER_TAKE_MS);
}

void pool_count(struct pool *pool, uint32_t *target, uint32_t *ready)
{
    HOLD(&pool->lock);
    *target = *ready = 0;
    for (const struct shelf *shelf = pool->first; shelf; shelf = shelf->next) {
        *target += shelf->target;
        *ready += shelf->count;
    }
}

uint32_t pool_count_ready(struct pool *pool, const struct machine_spec *spec)
{
    HOLD(&pool->lock);
    const struct shelf *shelf = find_shelf(pool, spec);
    return shelf ? shelf->count : 0;
}
