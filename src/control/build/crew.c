#include "control/build/crew.h"

#include "base/text.h"
#include "control/build/work.h"

struct ticket {
    char org_id[ID_SIZE], build_id[ID_SIZE];
    struct ticket *next;
};

struct hand {
    struct crew *crew;
    pthread_t thread;
    bool started;
    int cancel_event;
    struct ticket ticket; /* what it works on */
};

struct crew {
    struct control *control;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool stopping;
    struct ticket *queue;
    struct hand hand[BUILDS_RUNNING_MAX];
};

static bool take_next(struct hand *hand)
{
    struct crew *crew = hand->crew;
    HOLD(&crew->mutex);
    while (!crew->queue && !crew->stopping)
        pthread_cond_wait(&crew->changed, &crew->mutex);
    if (crew->stopping)
        return false;
    autofree struct ticket *ticket = crew->queue;
    crew->queue = ticket->next;
    hand->ticket = *ticket;
    event_clear(hand->cancel_event);
    return true;
}

static void *labour(void *argument)
{
    struct hand *hand = argument;
    while (take_next(hand))
        work_on_build(hand->crew->control, hand->ticket.org_id, hand->ticket.build_id,
                      wait_until_canceled(hand->cancel_event));
    return NULL;
}

void crew_add(struct crew *crew, const struct build *build)
{
    HOLD(&crew->mutex);
    struct ticket **link = &crew->queue;
    while (*link)
        link = &(*link)->next;
    *link = must_alloc(sizeof(**link));
    text_copy((*link)->org_id, ID_SIZE, build->org_id);
    text_copy((*link)->build_id, ID_SIZE, build->id);
    pthread_cond_signal(&crew->changed);
}

void crew_cancel(struct crew *crew, const char *build_id)
{
    HOLD(&crew->mutex);
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++)
        if (text_equal(hand->ticket.build_id, build_id))
            event_raise(hand->cancel_event);
    for (struct ticket **link = &crew->queue; *link; link = &(*link)->next) {
        if (text_equal((*link)->build_id, build_id)) {
            autofree struct ticket *ticket = *link;
            *link = ticket->next;
            return;
        }
    }
}

static bool take_up(void *crew, const struct build *build)
{
    if (build->state != BUILD_WAITING)
        crew_add(crew, build);
    return true;
}

static bool load_queue(struct crew *crew, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(crew->control->store, ACCESS_READ, &tx, err) &&
           store_list_unfinished_builds(&tx, take_up, crew, err);
}

bool crew_start(struct control *control, struct crew **out, struct error *err)
{
    struct crew *crew = *out = must_alloc(sizeof(*crew));
    *crew = (struct crew){control, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++)
        *hand = (struct hand){crew, .cancel_event = -1};
    if (!load_queue(crew, err))
        return false;
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++) {
        if (!event_open(&hand->cancel_event, err))
            return false;
        errno = pthread_create(&hand->thread, NULL, labour, hand);
        hand->started = errno == 0;
        if (!hand->started)
            return fail_errno(err, "start a thread for builds");
    }
    return true;
}

static void call_off(struct crew *crew)
{
    HOLD(&crew->mutex);
    crew->stopping = true;
    pthread_cond_broadcast(&crew->changed);
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++)
        if (hand->started)
            event_raise(hand->cancel_event);
}

void crew_stop(struct crew *crew)
{
    if (!crew)
        return;
    call_off(crew);
    for (struct hand *hand = crew->hand; hand < crew->hand + BUILDS_RUNNING_MAX; hand++) {
        if (hand->started)
            pthread_join(hand->thread, NULL);
        fd_drop(&hand->cancel_event);
    }
    while (crew->queue) {
        autofree struct ticket *ticket = crew->queue;
        crew->queue = ticket->next;
    }
    free(crew);
}
