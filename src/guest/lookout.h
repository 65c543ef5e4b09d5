/*
 * A lookout is a worker that lasts: it watches folders, and the agent relays its answers. So a
 * large tree or a hung filesystem never holds up the loop, and what it keeps is the workload's
 * memory.
 */
#pragma once

#include "guest/worker.h"

/* The agent's program runs under this name, with its link to the agent as standard input. */
#define LOOKOUT_PROGRAM "airlock-watch"

struct lookout {
    /* The owner's: set these before lookout_start. */
    bool streams; /* its first answer goes on, and it ends with that connection */
    /* May be NULL. Called once its first answer has said that it watches. */
    void (*began)(struct lookout *lookout);
    /* It is over, for whatever reason, and may be freed. */
    void (*ended)(struct lookout *lookout);

    struct watch link;
    struct child child;
    struct buf inbox;
    struct question *questions; /* oldest first */
    size_t question_count;
    bool watching;
};

/* Each answers the connection, then or later. */
void lookout_start(struct lookout *lookout, struct connection *connection,
                   const struct wire_message *request);
void lookout_ask(struct lookout *lookout, struct connection *connection,
                 const struct wire_message *request);
/* Those who wait for an answer get `reason`, as ERR_NOT_FOUND. */
void lookout_end(struct lookout *lookout, const char *reason);
