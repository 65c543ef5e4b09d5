/* Calls of the Connect protocol, in JSON over HTTP/1.1. */
#pragma once

#include "api/envd/call.h"
#include "api/envd/message.h"

struct rpc {
    struct envd_call *call;
    json_t *request; /* the first message, and then whatever rpc_receive took */
    /* What is to be sent: the reply of a unary call, where nothing means {}, or envelopes. */
    struct buf outbox;

    /* Its own. */
    struct buf inbox;
    size_t inbox_start;
    bool streams, head_sent, answered;
    int64_t keepalive_ms, sent_at_ms;
    size_t item_count;
};

/* Returns true with the outbox holding the last of its answer, or false with the call's `why`. */
typedef bool rpc_handler(struct rpc *rpc);

struct rpc_method {
    const char *name;
    rpc_handler *handle;
    bool streams; /* in either direction */
};

/* Each table ends with {0}. */
extern const struct rpc_method process_methods[], filesystem_methods[];

/* Checks the token, reads the first message, runs the method and answers. */
void rpc_serve(struct envd_call *call, const struct rpc_method *method);

static inline struct error *rpc_error(struct rpc *rpc)
{
    return &rpc->call->why.error;
}

/* envd_visit, or for a method that streams envd_visit_stream. */
MUST_USE bool rpc_visit(struct rpc *rpc, struct visit *out);
/* Replaces `request` with the next message of the client's stream, or with NULL at its end. */
MUST_USE bool rpc_receive(struct rpc *rpc);
/* Adds the reply, or one message of a stream. Takes over `message`. */
void rpc_put(struct rpc *rpc, json_t *message);

/* The reply {name: [items]}, which leaves in pieces if it is long. Each `item` is taken over. */
void rpc_begin_list(struct rpc *rpc, const char *name);
void rpc_put_item(struct rpc *rpc, json_t *item);
void rpc_end_list(struct rpc *rpc);

struct watch;

/* Where the messages of a stream come from. */
struct rpc_source {
    int fd;                /* the link to the agent */
    struct watch *watch;   /* of the visit or attachment that holds it */
    const char *keepalive; /* the message that says nothing */
    /* Without waiting, puts what one event says. ERR_TIMEOUT if there is none. */
    bool (*advance)(struct rpc *rpc, struct rpc_source *source);
    void *context;

    /* For `advance` to set. */
    bool ended;
    int64_t due_at_ms; /* not 0: it wants a call by then, event or not */
};

/* Frees the request, and sends the outbox and then the source's messages until it has ended. */
MUST_USE bool rpc_relay(struct rpc *rpc, struct rpc_source *source);
/*
 * Ends the call now as its handler's result would, so that the client need not wait for the handler
 * to let go of the sandbox. Returns `succeeded`.
 */
bool rpc_finish(struct rpc *rpc, bool succeeded);
