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
    REST_AFTER_CRASH_MS = 5000,
    REST_WITHOUT_ROOM_MS = 30000,
    /* Doubles with each failure in a row. */
    REST_AFTER_FAILURE_MIN_MS = 2000,
    REST_AFTER_FAILURE_MAX_MS = 5 * 60 * 1000,
};

struct shelf {
    struct machine_spec spec;
    uint32_t target;
    uint32_t count;
    char ids[POOL_MAX_SIZE][ID_SIZE];
    enum lane lane;
    int64_t rest_until_ms;
    int64_t failure_rest_ms; /* 0 unless its last refill failed for other than a lack of room */
    struct shelf *next;
};

/* The link to the spec's shelf, or else the list's end. */
static struct shelf **find_link(struct pool *pool, const struct machine_spec *spec)
{
    struct shelf **link = &pool->first;
    for (; *link; link = &(*link)->next)
        if (spec_equal((*link)->spec, *spec))
            break;
    return link;
}

static void remove_at(struct shelf *shelf, size_t index, char id[ID_SIZE])
{
    memcpy(id, shelf->ids[index], ID_SIZE);
    shelf->count--;
    memmove(shelf->ids[index], shelf->ids[shelf->count], ID_SIZE);
}

static void wake_refillers(struct pool *pool)
{
    for (int lane = 0; lane < LANE_COUNT; lane++)
        event_raise(pool->refiller[lane].wake_event);
}

static void rest(struct pool *pool, int64_t duration_ms)
{
    pool->rest_until_ms = clock_steady_ms() + duration_ms;
    wake_refillers(pool);
}

/* NULL if nobody is filling it. */
static struct refiller *refiller_of(struct pool *pool, const struct shelf *shelf)
{
    struct refiller *refiller = &pool->refiller[shelf->lane];
    return refiller->shelf == shelf ? refiller : NULL;
}

static void free_unused_shelves(struct pool *pool)
{
    for (struct shelf **link = &pool->first; *link;) {
        struct shelf *shelf = *link;
        if (shelf->target || shelf->count || refiller_of(pool, shelf)) {
            link = &shelf->next;
            continue;
        }
        *link = shelf->next;
        free(shelf);
    }
}

static void move_to_back(struct pool *pool, struct shelf *shelf)
{
    *find_link(pool, &shelf->spec) = shelf->next;
    shelf->next = NULL;
    *find_link(pool, &shelf->spec) = shelf;
}

/* What a refiller does next: remove `surplus`, else fill `shelf`, else sleep. */
struct chore {
    bool stop;
    char surplus[ID_SIZE];
    struct shelf *shelf;
    struct wait sleep;
};

static struct chore next_chore(struct refiller *refiller)
{
    struct pool *pool = refiller->pool;
    HOLD(&pool->lock);
    event_clear(refiller->wake_event);
    free_unused_shelves(pool);
    struct chore chore = {.stop = pool->stopping, .sleep = wait_until_canceled(-1)};
    for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next) {
        if (shelf->count > shelf->target) {
            remove_at(shelf, 0, chore.surplus);
            return chore;
        }
    }
    for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next) {
        if (shelf->lane != refiller->lane || shelf->count == shelf->target)
            continue;
        int64_t due_ms = MAX_OF(pool->rest_until_ms, shelf->rest_until_ms);
        if (due_ms <= clock_steady_ms()) {
            event_clear(refiller->cancel_event);
            refiller->shelf = chore.shelf = shelf;
            move_to_back(pool, shelf);
            return chore;
        }
        chore.sleep.deadline_ms = MIN_OF(chore.sleep.deadline_ms, due_ms);
    }
    return chore;
}

static void put_off(struct shelf *shelf, enum error_kind failure)
{
    if (failure == ERR_CANCELED)
        return;
    if (failure == ERR_CAPACITY) {
        shelf->failure_rest_ms = 0;
        shelf->rest_until_ms = clock_steady_ms() + REST_WITHOUT_ROOM_MS;
        return;
    }
    int64_t doubled = MAX_OF(2 * shelf->failure_rest_ms, (int64_t)REST_AFTER_FAILURE_MIN_MS);
    shelf->failure_rest_ms = MIN_OF(doubled, (int64_t)REST_AFTER_FAILURE_MAX_MS);
    shelf->rest_until_ms = clock_steady_ms() + shelf->failure_rest_ms;
    shelf->lane = LANE_SLOW;
}

static void refill(struct refiller *refiller, struct shelf *shelf)
{
    struct pool *pool = refiller->pool;
    const struct machine_spec *spec = &shelf->spec;
    struct wait wait = wait_until_canceled(refiller->cancel_event);
    struct error err = {0};
    char id[ID_SIZE];
    bool too_slow = refiller->lane == LANE_QUICK && !bases_have(pool->bases, spec);
    bool made = !too_slow && bases_clone(pool->bases, spec, true, id, wait, &err) &&
                machine_warm_up(pool->bases->site, id, spec, wait, &err);
    if (!made && !too_slow && err.kind != ERR_CANCELED && err.kind != ERR_CAPACITY)
        log_warning("refill the pool of template %.12s with %u vCPU and %u MiB: %s", spec->rootfs,
                    spec->vcpus, spec->memory_mib, err.text);

    HOLD(&pool->lock);
    if (made) {
        memcpy(shelf->ids[shelf->count++], id, ID_SIZE);
        shelf->lane = LANE_QUICK;
        shelf->failure_rest_ms = 0;
    } else if (too_slow) {
        shelf->lane = LANE_SLOW;
    } else {
        put_off(shelf, err.kind);
    }
    refiller->shelf = NULL;
    refiller->refills++;
    wake_refillers(pool);
    pthread_cond_broadcast(&pool->changed);
}

static void *tend(void *context)
{
    struct refiller *refiller = context;
    for (;;) {
        struct chore chore = next_chore(refiller);
        struct error rested;
        if (chore.surplus[0]) {
            machine_discard(refiller->pool->bases->site, chore.surplus);
            pool_retry(refiller->pool);
        } else if (chore.stop) {
            return NULL;
        } else if (chore.shelf) {
            refill(refiller, chore.shelf);
        } else {
            IGNORE(wait_fd(refiller->wake_event, POLLIN, chore.sleep, &rested));
        }
    }
}

static bool start_refiller(struct refiller *refiller, struct error *err)
{
    if (!event_open(&refiller->wake_event, err) || !event_open(&refiller->cancel_event, err))
        return false;
    errno = pthread_create(&refiller->thread, NULL, tend, refiller);
    refiller->running = errno == 0;
    return refiller->running || fail_errno(err, "start a thread");
}

bool pool_start(struct pool *pool, struct bases *bases, struct error *err)
{
    *pool =
        (struct pool){bases, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .started = true};
    for (int lane = 0; lane < LANE_COUNT; lane++)
        pool->refiller[lane] = (struct refiller){pool, lane, .wake_event = -1, .cancel_event = -1};
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        if (!start_refiller(&pool->refiller[lane], err)) {
            pool_stop(pool);
            return false;
        }
    }
    return true;
}

static void set_target(struct pool *pool, struct shelf *shelf, uint32_t target)
{
    shelf->target = target;
    shelf->rest_until_ms = 0;
    struct refiller *refiller = refiller_of(pool, shelf);
    if (refiller && shelf->count >= target)
        event_raise(refiller->cancel_event);
}

void pool_stop(struct pool *pool)
{
    if (!pool->started)
        return;
    {
        HOLD(&pool->lock);
        pool->stopping = true;
        for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next)
            set_target(pool, shelf, 0);
        for (int lane = 0; lane < LANE_COUNT; lane++)
            if (pool->refiller[lane].running)
                event_raise(pool->refiller[lane].wake_event);
    }
    /* The last to end has freed the shelves. */
    for (int lane = 0; lane < LANE_COUNT; lane++)
        if (pool->refiller[lane].running)
            pthread_join(pool->refiller[lane].thread, NULL);
    HOLD(&pool->lock);
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        fd_drop(&pool->refiller[lane].wake_event);
        fd_drop(&pool->refiller[lane].cancel_event);
    }
    pool->started = false;
}

void pool_set(struct pool *pool, const struct machine_spec *spec, uint32_t count)
{
    HOLD(&pool->lock);
    if (pool->stopping)
        return;
    struct shelf **link = find_link(pool, spec);
    if (!*link) {
        *link = must_alloc(sizeof(**link));
        (*link)->spec = *spec;
    }
    set_target(pool, *link, MIN_OF(count, (uint32_t)POOL_MAX_SIZE));
    rest(pool, 0);
}

bool pool_take(struct pool *pool, const struct machine_spec *spec, char id[ID_SIZE])
{
    HOLD(&pool->lock);
    struct shelf *shelf = *find_link(pool, spec);
    if (!shelf || !shelf->count)
        return false;
    bool was_full = shelf->count >= shelf->target;
    remove_at(shelf, 0, id);
    /* Only once, or a steady run of creates would put the refill off until the pool is empty. */
    if (was_full)
        rest(pool, REST_AFTER_TAKE_MS);
    return true;
}

static bool withdraw_crashed(struct pool *pool, const char *wanted, char id[ID_SIZE])
{
    HOLD(&pool->lock);
    for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next) {
        for (size_t i = 0; i < shelf->count; i++) {
            if (text_equal(shelf->ids[i], wanted)) {
                remove_at(shelf, i, id);
                shelf->rest_until_ms = clock_steady_ms() + REST_AFTER_CRASH_MS;
                wake_refillers(pool);
                return true;
            }
        }
    }
    return false;
}

bool pool_forget(struct pool *pool, const char *id)
{
    char found[ID_SIZE];
    if (!withdraw_crashed(pool, id, found))
        return false;
    machine_discard(pool->bases->site, found);
    return true;
}

/* Ends one refill, and waits until it has let go of its memory. False if none is under way. */
static bool interrupt_refill(struct pool *pool)
{
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        struct refiller *refiller = &pool->refiller[lane];
        if (!refiller->shelf)
            continue;
        rest(pool, REST_AFTER_YIELD_MS);
        event_raise(refiller->cancel_event);
        for (uint64_t ended = refiller->refills; refiller->refills == ended;)
            pthread_cond_wait(&pool->changed, &pool->lock);
        return true;
    }
    return false;
}

bool pool_yield(struct pool *pool)
{
    char id[ID_SIZE];
    {
        HOLD(&pool->lock);
        if (interrupt_refill(pool))
            return true;
        struct shelf *fullest = pool->first;
        for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next)
            if (shelf->count > fullest->count)
                fullest = shelf;
        if (!fullest || !fullest->count)
            return false;
        remove_at(fullest, 0, id);
        rest(pool, REST_AFTER_YIELD_MS);
    }
    machine_discard(pool->bases->site, id);
    return true;
}

void pool_retry(struct pool *pool)
{
    HOLD(&pool->lock);
    if (!pool->first)
        return;
    int64_t soon_ms = clock_steady_ms() + REST_AFTER_TAKE_MS;
    pool->rest_until_ms = MIN_OF(pool->rest_until_ms, soon_ms);
    for (struct shelf *shelf = pool->first; shelf; shelf = shelf->next)
        if (!shelf->failure_rest_ms)
            shelf->rest_until_ms = MIN_OF(shelf->rest_until_ms, soon_ms);
    wake_refillers(pool);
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
    const struct shelf *shelf = *find_link(pool, spec);
    return shelf ? shelf->count : 0;
}
