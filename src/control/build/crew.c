/*
 * A foreman keeps the hands at work on just those builds that the records give to this worker, and
 * claims more while there is room. A restart, a cancel and a claim whose answer was lost are all
 * the same to it.
 */
#include "control/build/crew.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/build/work.h"

enum {
    FOREMAN_RETRY_MS = 1000
};

struct hand {
    struct crew *crew;
    pthread_t thread;
    bool started; /* and not yet joined */
    atomic_bool done;
    int cancel_event;
    struct build_key build;
};

struct crew {
    struct control *control;
    const char *worker_id; /* "" on a single machine */
    pthread_t foreman;
    bool started;
    int news_event, stop_event;
    struct hand hand[BUILDS_RUNNING_MAX];
};

struct roster {
    struct build_key own[BUILDS_RUNNING_MAX];
    size_t own_count;
    struct build_key next; /* to claim; its id is "" if there is none, or no room */
};

void crew_hear(struct crew *crew)
{
    if (crew)
        event_raise(crew->news_event);
}

static void *labour(void *argument)
{
    struct hand *hand = argument;
    work_on_build(hand->crew->control, hand->build.org_id, hand->build.id,
                  wait_until_canceled(hand->cancel_event));
    hand->done = true;
    event_raise(hand->crew->news_event);
    return NULL;
}

static bool takes_builds(const struct crew *crew, struct transaction *tx, bool *out,
                         struct error *err)
{
    autoworker struct worker_record self = {.state = WORKER_READY};
    if (crew->control->cluster && !store_get_worker(tx, crew->worker_id, &self, err))
        return false;
    *out = self.state == WORKER_READY && self.drain == DRAIN_NONE;
    return true;
}

static bool read_roster(const struct crew *crew, struct roster *out, struct error *err)
{
    bool willing = false;
    autorollback struct transaction tx = {0};
    return store_begin(crew->control->store, ACCESS_READ, &tx, err) &&
           store_list_builds_on(&tx, crew->worker_id, BUILDS_RUNNING_MAX, out->own, &out->own_count,
                                err) &&
           takes_builds(crew, &tx, &willing, err) &&
           (!willing || out->own_count == BUILDS_RUNNING_MAX ||
            store_find_next_build(&tx, crew->worker_id, &out->next, err));
}

static bool claim_build(const struct crew *crew, const struct build_key *build, struct error *err)
{
    bool willing = false;
    autorollback struct transaction tx = {0};
    return store_begin_for(crew->control->store, ACCESS_PROMISE, build->org_id, &tx, err) &&
           takes_builds(crew, &tx, &willing, err) &&
           (!willing || store_claim_build(&tx, crew->worker_id, build, clock_wall_ms(), err)) &&
           store_commit(&tx, err);
}

static bool is_own(const struct roster *roster, const char *build_id)
{
    for (size_t i = 0; i < roster->own_count; i++)
        if (text_equal(roster->own[i].id, build_id))
            return true;
    return false;
}

static void dismiss(struct hand *hand)
{
    pthread_join(hand->thread, NULL);
    event_clear(hand->cancel_event);
    hand->started = false;
    hand->done = false;
}

/* With no hand free it does nothing: the next that is done brings the foreman back. */
static bool assign(struct crew *crew, const struct build_key *build, struct error *err)
{
    struct hand *idle = NULL;
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++) {
        if (!hand->started)
            idle = hand;
        else if (text_equal(hand->build.id, build->id))
            return true;
    }
    if (!idle)
        return true;
    idle->build = *build;
    errno = pthread_create(&idle->thread, NULL, labour, idle);
    idle->started = errno == 0;
    return idle->started || fail_errno(err, "start a thread");
}

static bool follow_records(struct crew *crew, struct error *err)
{
    struct roster roster = {0};
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++)
        if (hand->done)
            dismiss(hand);
    if (!read_roster(crew, &roster, err))
        return false;
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++)
        if (hand->started && !is_own(&roster, hand->build.id))
            event_raise(hand->cancel_event);
    for (size_t i = 0; i < roster.own_count; i++)
        if (!assign(crew, &roster.own[i], err))
            return false;
    if (!roster.next.id[0])
        return true;
    if (!claim_build(crew, &roster.next, err))
        return false;
    event_raise(crew->news_event);
    return true;
}

static void *oversee(void *argument)
{
    struct crew *crew = argument;
    const struct wait until_stop = wait_until_canceled(crew->stop_event);
    struct error err;
    for (bool failing = false; !crew->control->stopping;) {
        event_clear(crew->news_event);
        bool ok = follow_records(crew, &err);
        if (!ok && !failing)
            log_warning("look for builds, which will be tried again: %s", err.text);
        failing = !ok;
        if (!(ok ? wait_fd(crew->news_event, POLLIN, until_stop, &err)
                 : wait_sleep(FOREMAN_RETRY_MS, until_stop, &err)))
            break;
    }
    return NULL;
}

bool crew_start(struct control *control, struct crew **out, struct error *err)
{
    if (!control->node)
        return true;
    struct crew *crew = must_alloc(sizeof(*crew));
    crew->control = control;
    crew->worker_id = control->cluster ? control->node->info.id : "";
    crew->news_event = crew->stop_event = -1;
    bool ok = event_open(&crew->news_event, err) && event_open(&crew->stop_event, err);
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++) {
        hand->crew = crew;
        hand->cancel_event = -1;
        ok = ok && event_open(&hand->cancel_event, err);
    }
    *out = crew;
    if (!ok)
        return false;
    errno = pthread_create(&crew->foreman, NULL, oversee, crew);
    crew->started = errno == 0;
    return crew->started || fail_errno(err, "start a thread for builds");
}

void crew_stop(struct crew *crew)
{
    if (!crew)
        return;
    if (crew->started) {
        event_raise(crew->stop_event);
        pthread_join(crew->foreman, NULL);
    }
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++)
        if (hand->started)
            event_raise(hand->cancel_event);
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++) {
        if (hand->started)
            dismiss(hand);
        fd_drop(&hand->cancel_event);
    }
    fd_drop(&crew->news_event);
    fd_drop(&crew->stop_event);
    free(crew);
}
