/* What the threads of a gateway share. Only for this folder. */
#pragma once

#include "gateway/answers.h"
#include "gateway/decisions.h"
#include "gateway/flow.h"
#include "gateway/gateway.h"

/* Where a flow was allowed to go. */
struct route {
    bool set;
    struct target target;
    bool by_name;
    bool known_address; /* by name, but the target's address is known to be that name's */
};

struct connection {
    struct flow flow; /* first, so that each leads to the other */
    struct gateway *gateway;
    struct target base; /* the address and port that the guest used */
    bool logged_request;
    bool outbound; /* not for DNS */
    atomic_bool denied;

    /* Changed under the gateway's lock. */
    struct connection *next, **link;
    struct route allowed; /* by the latest ruling that allowed anything */
    struct route dialled; /* of `origin` */
    int origin;
    bool has_peer; /* false if an upstream proxy chose the address */
    struct address peer;
    bool cut;
};

struct gateway {
    struct decision_log *log;
    struct answers *answers;
    struct address own_address;
    int dead_fd; /* every read and write fails */
    atomic_uint lookups;

    /* A flow is judged and recorded under this lock, so no change of policy can miss it. */
    pthread_mutex_t lock;
    pthread_cond_t connection_ended;
    struct config *config;
    struct connection *connections;
    size_t connection_count, cut_count;
    struct gateway_counts ended;  /* of the connections that are gone */
    char refused_name[HOST_SIZE]; /* the last that DNS answered with our own address */
    int64_t refused_ms;
};

struct config *gateway_config(struct gateway *gateway);

/* connections.c */

/* Takes `guest`, and calls `serve` on a thread of its own; past the limit, resets it. */
void connection_start(struct gateway *gateway, int guest, void (*serve)(struct connection *));
/* Gives the connection this socket, or -1, in place of its origin's. The lock must be held. */
void connection_set_origin(struct connection *connection, int origin);
void reset_on_close(int socket);
struct gateway_counts connections_count(struct gateway *gateway);
/* Takes `config`, and returns once the flows that it does not keep have ended. */
MUST_USE bool connections_reconfigure(struct gateway *gateway, struct config *config,
                                      struct error *err);

/* flow.c */

/* For a decision about a whole connection. */
void connection_log(struct connection *connection, const struct target *target, bool allowed,
                    const char *reason);

/* passage.c */

/* Sorts a redirected connection, and carries or refuses it. */
void passage_serve(struct connection *connection);

/* lookup.c */

/* From the cache, or else the dialler. */
MUST_USE bool lookup_name(struct gateway *gateway, const char *name, struct resolution *out,
                          struct wait wait, struct error *err);
/* Takes one datagram. An answer that needs the dialler is sent later, by a thread. */
void lookup_serve_datagram(struct gateway *gateway, int socket);
void lookup_serve_stream(struct connection *connection);
