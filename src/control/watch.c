#include "control/watch.h"

#include "base/io.h"
#include "base/text.h"
#include "control/command.h"
#include "control/refusal.h"
#include "store/sharing.h"

#include <sys/socket.h>

enum {
    /* Streams are refused before connections are, so that an operator still gets through. */
    STREAMLESS_DESCRIPTORS_DIVISOR = 16
};

struct stream_tally {
    char org_id[ID_SIZE];
    size_t count;
    struct stream_tally *next;
};

static struct watch **chain_of(struct watches *watches, const char *sandbox_id)
{
    size_t hash = 0;
    for (; *sandbox_id; sandbox_id++)
        hash = (hash * 31 + (unsigned char)*sandbox_id) % WATCH_CHAINS;
    return &watches->chain[hash];
}

/* The link to the organisation's tally, or else the list's end. */
static struct stream_tally **tally_of(struct watches *watches, const char *org_id)
{
    struct stream_tally **link = &watches->tallies;
    while (*link && !text_equal((*link)->org_id, org_id))
        link = &(*link)->next;
    return link;
}

static struct watch *enlist(struct watches *watches, const char *org_id, const char *sandbox_id,
                            struct watch *watch)
{
    watch->all = watches;
    text_copy(watch->org_id, ID_SIZE, org_id);
    text_copy(watch->sandbox_id, ID_SIZE, sandbox_id);

    HOLD(&watches->mutex);
    struct watch **first = chain_of(watches, watch->sandbox_id);
    watch->next = *first;
    if (watch->next)
        watch->next->previous = watch;
    return *first = watch;
}

bool watch_open(struct watches *watches, const char *org_id, const char *sandbox_id,
                struct watch **out, struct error *err)
{
    int event = -1;
    if (!event_open(&event, err))
        return false;
    struct watch *watch = must_alloc(sizeof(*watch));
    watch->event = event;
    *out = enlist(watches, org_id, sandbox_id, watch);
    return true;
}

struct watch *watch_open_hold(struct watches *watches, const struct session *session, int socket)
{
    struct watch *watch = must_alloc(sizeof(*watch));
    watch->event = -1;
    watch->held_socket = socket;
    text_copy(watch->held_session_id, ID_SIZE, session->id);
    return enlist(watches, session->org_id, session->sandbox_id, watch);
}

static void uncount_stream(struct watch *watch)
{
    struct stream_tally **link = tally_of(watch->all, watch->org_id);
    struct stream_tally *tally = *link;
    if (tally && --tally->count == 0) {
        *link = tally->next;
        free(tally);
    }
}

void watch_drop(struct watch **watch)
{
    autofree struct watch *gone = pointer_move((void *)watch);
    if (!gone)
        return;
    HOLD(&gone->all->mutex);
    *(gone->previous ? &gone->previous->next : chain_of(gone->all, gone->sandbox_id)) = gone->next;
    if (gone->next)
        gone->next->previous = gone->previous;
    if (gone->stream)
        uncount_stream(gone);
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
    for (const struct watch *other = *chain_of(watch->all, watch->sandbox_id); other;
         other = other->next)
        if (other != watch && text_equal(other->sole_session_id, session_id))
            return refuse(why, ERR_CONFLICT, REASON_ALREADY_ATTACHED,
                          "another WebSocket is attached to this session");
    text_copy(watch->sole_session_id, ID_SIZE, session_id);
    return true;
}

bool watch_claim_stream(struct watch *watch, const char *sole_session_id, struct refusal *why)
{
    if (fd_is_among_the_last(watch->event, STREAMLESS_DESCRIPTORS_DIVISOR))
        return refuse(why, ERR_LIMIT, REASON_TOO_MANY_STREAMS,
                      "the server has too few descriptors left for another stream");
    if (sole_session_id && !claim_sole(watch, sole_session_id, why))
        return false;
    struct watches *all = watch->all;
    size_t of_sandbox = 0;
    size_t of_server = 0;
    HOLD(&all->mutex);
    for (const struct watch *other = *chain_of(all, watch->sandbox_id); other; other = other->next)
        of_sandbox += other->stream && text_equal(other->sandbox_id, watch->sandbox_id);
    for (const struct stream_tally *tally = all->tallies; tally; tally = tally->next)
        of_server += tally->count;
    struct stream_tally **own = tally_of(all, watch->org_id);
    if (!check_streams(of_sandbox, STREAMS_PER_SANDBOX, "sandbox", why) ||
        !check_streams(*own ? (*own)->count : 0, STREAMS_PER_ORG, "organisation", why) ||
        !check_streams(of_server, STREAMS_PER_SERVER, "server", why))
        return false;
    if (!*own) {
        *own = must_alloc(sizeof(**own));
        text_copy((*own)->org_id, ID_SIZE, watch->org_id);
    }
    (*own)->count++;
    watch->stream = true;
    return true;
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
    for (const struct watch *watch = *chain_of(watches, sandbox_id); watch; watch = watch->next)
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

static void raise_chain(const struct watch *first, const char *sandbox_id)
{
    for (const struct watch *watch = first; watch; watch = watch->next)
        if (watch->event >= 0 && (!sandbox_id || text_equal(watch->sandbox_id, sandbox_id)))
            event_raise(watch->event);
}

void watches_raise(struct watches *watches, const char *sandbox_id)
{
    HOLD(&watches->mutex);
    if (sandbox_id)
        raise_chain(*chain_of(watches, sandbox_id), sandbox_id);
    for (size_t i = 0; !sandbox_id && i < WATCH_CHAINS; i++)
        raise_chain(watches->chain[i], NULL);
}

void watches_end_holds(struct watches *watches, const char *session_id)
{
    const char *sandbox_id = NULL;
    HOLD(&watches->mutex);
    for (size_t i = 0; i < WATCH_CHAINS; i++) {
        for (struct watch *watch = watches->chain[i]; watch; watch = watch->next) {
            if (!watch->held_session_id[0] || !text_equal(watch->held_session_id, session_id))
                continue;
            watch->revoked = true;
            sandbox_id = watch->sandbox_id;
            if (watch->held_socket >= 0)
                shutdown(watch->held_socket, SHUT_RDWR);
        }
    }
    if (sandbox_id)
        raise_chain(*chain_of(watches, sandbox_id), sandbox_id);
}

void watches_list_held(struct watches *watches, struct names *out)
{
    HOLD(&watches->mutex);
    for (size_t i = 0; i < WATCH_CHAINS; i++)
        for (const struct watch *watch = watches->chain[i]; watch; watch = watch->next)
            if (watch->held_session_id[0])
                names_add(out, watch->held_session_id);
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
