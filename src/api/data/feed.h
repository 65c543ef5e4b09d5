/* Follows what a session leads to, and turns what happens into the events of both transports. */
#pragma once

#include "control/session.h"

/* Set the first group, and keep the feed in place. */
struct feed {
    struct control *control;
    const struct session *session;
    struct attach_request request; /* `after_seq` moves along with the output */
    struct wait wait;
    /* Queues one event. `id` may be NULL. */
    void (*emit)(void *context, const char *type, const char *id, struct slice json);
    /* Hears the agent's answer to a control. May be NULL. */
    void (*answered)(void *context, const struct process_event *answer);
    /* Queues bytes from a port. Only a WebSocket needs it. */
    void (*emit_bytes)(void *context, struct slice bytes);
    void *context;
    bool half_close; /* a port's output may end ahead of its input */

    struct session_hold hold;
    struct attachment attachment;
    enum {
        FEED_DETACHED,
        FEED_FOLLOWING,
        FEED_RECONNECTING,
        FEED_ENDED, /* its last event has been emitted */
    } state;
    bool more;     /* feed_advance has work without waiting */
    bool has_news; /* its sandbox has changed since the last look */
    bool cursor_unknown;
    bool skipped_output;
    bool numbered; /* from here on, every event has an id */
    uint64_t last_number;
    bool input_ended, input_failed, output_ended; /* of a port */
    bool reset;   /* a write took that news, so a read of the port will see a plain end */
    bool lingers; /* a port's connection has ended in good order, and awaits uplink_finish */
    struct buf scratch;
};

#define autofeed __attribute__((cleanup(feed_free)))
void feed_free(struct feed *feed);

/* Before feed_open: goes on after the event with this id. */
void feed_resume_after(struct feed *feed, uint64_t event_id);
/* Attaches, and emits the opening events. Emits nothing if it fails. */
MUST_USE bool feed_open(struct feed *feed, struct refusal *why);
/* Only for a feed that has opened. */
bool feed_revoked(const struct feed *feed);
/* Emits a bounded batch of the events that are ready. */
void feed_advance(struct feed *feed);

/* What a WebSocket waits for as well. */
struct feed_others {
    struct pollfd client;
    bool room_in_link;
};

/*
 * Waits until feed_advance has work, one of `others` (may be NULL) is ready or `timeout_ms` has
 * passed. Without `wants_output`, the guest is left waiting. Fails once the feed is cancelled.
 */
MUST_USE bool feed_wait(struct feed *feed, bool wants_output, const struct feed_others *others,
                        int64_t timeout_ms, struct error *err);

/* Takes `fields`. */
void feed_emit(struct feed *feed, const char *type, json_t *fields);
/* Each of these ends the feed, unless it has ended. feed_end_with_error takes `problem`. */
void feed_close(struct feed *feed, const char *reason);
void feed_end_with_error(struct feed *feed, json_t *problem);
void feed_refuse(struct feed *feed, const struct refusal *why);
void feed_announce_restart(struct feed *feed);
