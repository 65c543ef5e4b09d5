/* The events of operations. None is stored: they follow from an operation's record. */
#pragma once

#include "control/control.h"

enum event_type {
    EVENT_CREATED,
    EVENT_CLAIMED,
    EVENT_REQUEUED,
    EVENT_ENDED,
};

struct event {
    int64_t sequence; /* from 1, within its operation */
    enum event_type type;
    int64_t time;
};

/* The operation's first event after `sequence`; false if there is none yet. */
bool event_after(const struct operation *operation, int64_t sequence, struct event *out);

typedef void event_visitor(void *context, const struct operation *operation,
                           const struct event *event);

/* Follows the events of a sandbox's operations, or of one. Start from {0}. */
struct event_reader {
    /* The controller's own. */
    struct control *control;
    struct watch *watch;
    char operation_id[ID_SIZE];
    json_t *told;  /* the last sequence that was given, by operation */
    int64_t since; /* operations that ended earlier have been told in full */
};

#define autoevents __attribute__((cleanup(event_reader_close)))
void event_reader_close(struct event_reader *reader);
/* Both count as a stream, so they may be REASON_TOO_MANY_STREAMS. */
MUST_USE bool control_open_sandbox_events(struct control *control, const struct caller *caller,
                                          const char *sandbox_id, struct event_reader *out,
                                          struct refusal *why);
MUST_USE bool control_open_operation_events(struct control *control,
                                            const struct operation *operation, int64_t after,
                                            struct event_reader *out, struct refusal *why);
/* Gives the new events, oldest first. `*ended` once the operation ends, or the sandbox is gone. */
MUST_USE bool event_reader_next(struct event_reader *reader, event_visitor *visit, void *context,
                                bool *ended, struct error *err);
/* Returns when there may be more. */
MUST_USE bool event_reader_wait(struct event_reader *reader, struct wait wait, struct error *err);
