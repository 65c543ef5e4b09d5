/*
 * An observer is a worker that lasts: it watches folders, and the agent relays its answers. So a
 * large tree or a hung filesystem never holds up the loop, and what it keeps is the workload's
 * memory.
 */
#pragma once

#include "guest/worker.h"

/* In the observer. `worker->fd` leads to the agent. It returns only if it could not begin. */
typedef void observer_job(struct worker *worker, const struct wire_message *request,
                          struct error *err);

struct observer {
    /* The owner's: set these before observer_start. */
    bool streams; /* its first answer goes on, and it ends with that connection */
    /* May be NULL. Called once its first answer has said that it watches. */
    void (*began)(struct observer *observer);
    /* It is over, for whatever reason, and may be freed. */
    void (*ended)(struct observer *observer);

    struct watch link;
    struct child child;
    struct buf inbox;
    struct question *questions; /* oldest first */
    size_t question_count;
    bool watching;
};

/* Each answers the connection, then or later. */
void observer_start(struct observer *observer, struct connection *connection,
                    const struct wire_message *request, observer_job *job);
/* `request` must be small. */
void observer_ask(struct observer *observer, struct connection *connection,
                  const struct wire_message *request);
/* Those who wait for an answer get `reason`, as ERR_NOT_FOUND. */
void observer_end(struct observer *observer, const char *reason);
