/* Follows a session's process, and turns what happens into the events of both transports. */
#pragma once

#include "control/session.h"

/* Set the first group, and keep the feed in place. */
struct feed {
    struct control *control;
    const struct session *session;
    struct attach_request request; /* `after_seq` moves along with the output */
    int cancel_fd;
    /* Queues one event. `id` may be NULL. */
    void (*emit)(void *context, const char *type, const char *id, struct slice json);
    /* Hears the agent's answer to a control. May be NULL. */
    void (*answered)(void *context, const struct process_event *answer);
    void *context;

    struct attachment attachment;
    enum {
        FEED_DETACHED,
        FEED_FOLLOWING,
        FEED_RECONNECTING,
        FEED_ENDED, /* its last event has been emitted */
    } state;
    bool more; /* feed_advance has work without waiting */
    bool cursor_unknown;
    bool skipped_output;
    struct buf scratch;
};

#define autofeed __attribute__((cleanup(feed_free)))
void feed_free(struct feed *feed);

/* Before feed_open: goes on after the event with this id. */
void feed_resume_after(struct feed *feed, uint64_t event_id);
/* Starts the process if need be, and emits the opening events. Emits nothing if it fails. */
MUST_USE bool feed_open(struct feed *feed, struct refusal *why);
/* Emits a bounded batch of the events that are ready. */
void feed_advance(struct feed *feed);
/*
 * Waits until feed_advance has work, `client` (may be NULL) is ready or `timeout_ms` has passed.
 * Without `wants_output`, the process is left waiting. Fails once the feed is cancelled.
 */
MUST_USE bool feed_wait(struct feed *feed, bool wants_output, const struct pollfd *client,
                        int64_t timeout_ms, struct error *err);

/* Takes `fields`. */
void feed_emit(struct feed *feed, const char *type, json_t *fields);
/* Each of these ends the feed, unless it has ended. feed_end_with_error takes `problem`. */
void feed_close(struct feed *feed, const char *reason);
void feed_end_with_error(struct feed *feed, json_t *problem);
void feed_refuse(struct feed *feed, const struct refusal *why);
void feed_announce_restart(struct feed *feed);
