/* For a store that several processes use. With SQLite, which has one, none of this does anything.
 */
#pragma once

#include "store/store.h"

/* Members of different versions exchange these numbers: only append. */
enum topic {
    TOPIC_ANY,       /* heard on each new connection: any notice may have been missed */
    TOPIC_WORK,      /* a worker's id: it has a new operation */
    TOPIC_DRAIN,     /* "": some worker is to drain, or no longer */
    TOPIC_CHANGE,    /* a sandbox's or a build's id, for those who watch it */
    TOPIC_REVOKED,   /* a session's id */
    TOPIC_DUE,       /* a time at which some sandbox is due */
    TOPIC_POOLS,     /* "": a pool or a tag has changed */
    TOPIC_DISCARDED, /* the id of a capture that no record names any more */
    TOPIC_BUILD,     /* a build's id: it waits for a worker, or was canceled */
    TOPIC_COUNT
};

/* Every listener hears it, this process too, if and when the transaction commits. */
MUST_USE bool store_notify(struct transaction *tx, enum topic topic, const char *subject,
                           struct error *err);
/*
 * The other processes hear it soon. It never waits, and may be called inside a transaction. Past
 * the limit of its queue, they hear TOPIC_ANY instead.
 */
void store_broadcast(struct store *store, enum topic topic, const char *subject);

/* Called on the store's own thread: return quickly. */
typedef void notice_handler(void *context, enum topic topic, const char *subject);

/* Once. Returns when it listens. Broadcasts need it too. */
MUST_USE bool store_listen(struct store *store, notice_handler *hear, void *context,
                           struct error *err);
/* Sends what is queued, if it can, and ends the calls of the handler. */
void store_stop_listening(struct store *store);

/*
 * From now on a writing transaction begins only while this worker's record has this generation,
 * and none from store_begin, by which alone that may be changed, can overlap it. Otherwise the
 * beginning is ERR_CANCELED, and raises `fenced_event`.
 */
void store_set_fence(struct store *store, const char *worker_id, int64_t generation,
                     int fenced_event);
