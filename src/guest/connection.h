/*
 * The host's connections. Each carries one request, and is freed only from the event loop, once the
 * host has closed it or it has failed: none of the calls below, but for the two that drop,
 * frees one or calls back.
 */
#pragma once

#include "guest/loop.h"
#include "wire/agent_messages.h"

struct connection;

/* `message` is valid during the call. */
typedef void message_handler(struct connection *connection, const struct wire_message *message);

/* For a request that lasts beyond its handler. Any of these may be NULL. */
struct conversation {
    message_handler *received;
    /* The outbox, which a flush could not empty, is empty now. */
    void (*drained)(struct connection *connection);
    void (*closed)(struct connection *connection);
    /* Moves the bytes itself: it alone gets the socket's events, sets `watch`, and drops it. */
    void (*ready)(struct connection *connection, uint32_t events);
};

struct connection {
    struct buf outbox; /* append frames, then flush */
    const struct conversation *conversation;
    void *context; /* the conversation's */

    struct watch watch;
    struct buf inbox;
    bool requested; /* its request has been handled */
    bool finished;  /* nothing more will be added to the outbox */
    bool lent;      /* a child has the socket */
    struct connection *next;
};

/* Takes the listening socket. `handle_request` gets each connection's first message. */
void connections_start(int listener, message_handler *handle_request);
void connections_drop_others(const struct connection *kept);
/* Frees it at once, so not from a handler, `received` or `drained`. `broken` sends a reset. */
void connection_drop(struct connection *connection, bool broken);

/* Sends what the socket will take now, and the rest later. True if the outbox is empty. */
bool connection_flush(struct connection *connection);
/* Whether the last flush left bytes behind. */
bool connection_stalled(const struct connection *connection);
/* Flushes, and ends our side after that. Further messages are ignored. */
void connection_finish(struct connection *connection);

/*
 * Leaves the socket to a child that has a copy of it. The host must have sent nothing beyond its
 * request. Of the conversation, only `closed` is called.
 */
void connection_lend(struct connection *connection);
/* Once that child has ended: ends the conversation, and finishes. */
void connection_take_back(struct connection *connection);

/* Starts a WIRE_OK frame in the outbox, for wire_end. */
size_t connection_begin_ok(struct connection *connection);
/* Sends the last reply and finishes: `problem`, or WIRE_OK if that is NULL. */
void connection_answer(struct connection *connection, const struct error *problem);
