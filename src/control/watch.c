#include "control/watch.h"

#include "base/text.h"
#include "control/command.h"
#include "control/refusal.h"
#include "store/sharing.h"

#include <sys/socket.h>

bool watch_open(struct watches *watches, const char *org_id, const char *sandbox_id,
                struct watch **out, struct error *err)
{
    int event = -1;
    if (!event_open(&event, err))
        return false;
    struct watch *watch = must_alloc(sizeof(*watch));
    watch->event = event;
    watch->all = watches;
    text_copy(watch->org_id, ID_SIZE, org_id);
    text_copy(watch->sandbox_id, ID_SIZE, sandbox_id);

    HOLD(&watches->mutex);
    watch->next = watches->first;
    if (watch->next)
        watch->next->previous = watch;
    watches->first = watch;
    *out = watch;
    return true;
}

void watch_drop(struct watch **watch)
{
    autofree struct watch *gone = pointer_move((void *)watch);
    if (!gone)
        return;
    HOLD(&gone->all->mutex);
    *(gone->previous ? &gone->previous->next : &gone->all->first) = gone->next;
    if (gone->next)
        gone->next->previous = gone->previous;
    fd_drop(&gone->event);
}

static bool check_streams(size_t count, size_t limit, const char *holder, struct refusal *why)
{
    return count < limit || refuse(why, ERR_LIMIT, REASON_TOO_MANY_STREAMS,
                                   "the %s already has %zu open streams", holder, limit);
}

static bool claim_sole(struct watch *watch, const char *session_id, struct refusal *why)
{
    HOLD(&watch->all->mutex);
    for (const struct watch *other = watch->all->first; other; other = other->next)
        if (other != watch && text_equal(other->sole_session_id, session_id))
            return refuse(why, ERR_CONFLICT, REASON_ALREADY_ATTACHED,
                          "another WebSocket is attached to this session");
    text_copy(watch->sole_session_id, ID_SIZE, session_id);
    return true;
}

bool watch_claim_stream(struct watch *watch, const char *sole_session_id, struct refusal *why)
{
    if (sole_session_id && !claim_sole(watch, sole_session_id, why))
        return false;
    size_t of_sandbox = 0;
    size_t of_org = 0;
    size_t of_server = 0;
    HOLD(&watch->all->mutex);
    for (const struct watch *other = watch->all->first; other; other = other->next) {
        if (!other->stream)
            continue;
        of_sandbox += text_equal(other->sandbox_id, watch->sandbox_id);
        of_org += text_equal(other->org_id, watch->org_id);
        of_server++;
    }
    if (!check_streams(of_sandbox, STREAMS_PER_SANDBOX, "sandbox", why) ||
        !check_streams(of_org, STREAMS_PER_ORG, "organisation", why) ||
        !check_streams(of_server, STREAMS_PER_SERVER, "server", why))
        return false;
    watch->stream = true;
    return true;
}

void watch_claim_hold(struct watch *watch, const char *session_id, int socket)
{
    HOLD(&watch->all->mutex);
    text_copy(watch->held_session_id, ID_SIZE, session_id);
    watch->held_socket = socket;
}

void watch_claim_use(struct watch *watch, enum use use)
{
    HOLD(&watch->all->mutex);
    watch->use = use;
}

size_t watches_count_uses(struct watches *watches, const char *sandbox_id, enum use use)
{
    size_t count = 0;
    HOLD(&watches->mutex);
    for (const struct watch *watch = watches->first; watch; watch = watch->next)
        count += watch->use >= use && text_equal(watch->sandbox_id, sandbox_id);
    return count;
}

bool watch_wait(struct watch *watch, struct wait wait, struct error *err)
{
    if (!wait_fd(watch->event, POLLIN, wait, err))
        return false;
    event_clear(watch->event);
    return true;
}

void watches_raise(struct watches *watches, const char *sandbox_id)
{
    HOLD(&watches->mutex);
    for (const struct watch *watch = watches->first; watch; watch = watch->next)
        if (sandbox_id ? text_equal(watch->sandbox_id, sandbox_id) : !watch->held_session_id[0])
            event_raise(watch->event);
}

void watches_end_holds(struct watches *watches, const char *session_id)
{
    HOLD(&watches->mutex);
    for (const struct watch *watch = watches->first; watch; watch = watch->next) {
        if (!text_equal(watch->held_session_id, session_id))
            continue;
        event_raise(watch->event);
        if (watch->held_socket >= 0)
            shutdown(watch->held_socket, SHUT_RDWR);
    }
}

void watches_notify(struct watches *watches, const char *sandbox_id)
{
    watches_raise(watches, sandbox_id);
    store_broadcast(watches->store, TOPIC_CHANGE, sandbox_id);
}

void watches_revoke(struct watches *watches, const char *session_id)
{
    watches_end_holds(watches, session_id);
    store_broadcast(watches->store, TOPIC_REVOKED, session_id);
}
