/* Mutual TLS between members: this one's certificate, its calls, and a worker's listener. */
#pragma once

#include "control/cluster/peer_channel.h"
#include "control/cluster/peer_messages.h"

struct control;
struct peers;

/* `*out` stays NULL on a single machine. A worker answers from now on, so start its node first. */
MUST_USE bool peers_start(struct control *control, struct peers **out, struct error *err);
/* Ends the links that it serves. No call of this member's may be left. `peers` may be NULL. */
void peers_stop(struct peers *peers);

/* The rest is for the peer files and reach.c. */

/* This member's side of TLS, with a certificate that is renewed when due. To be dropped. */
MUST_USE bool peers_context(struct peers *peers, struct tls_context **out, struct error *err);

/* A channel that this member opened. */
struct peer_call {
    struct peer_channel channel;
    char worker_id[ID_SIZE];
    struct peers *peers;
    bool reusable; /* set it once the whole answer has been read */
    int64_t idle_since;
    struct peer_call *next;
};

#define autopeercall __attribute__((cleanup(peer_call_end)))
void peer_call_end(struct peer_call **call);
/*
 * Sends the request, with what patience `wait` leaves, and reads the first frame of the answer.
 * ERR_UNAVAILABLE if the worker is out of reach.
 */
MUST_USE bool peer_call_begin(struct peers *peers, const char *worker_id,
                              const struct peer_request *request, struct peer_call **out,
                              struct wire_message *answer, struct wait wait, struct error *err);
/* The next frame. */
MUST_USE bool peer_call_receive(struct peer_call *call, struct wire_message *answer,
                                struct wait wait, struct error *err);

/* peer_link.c. Takes over a call whose dial was accepted. */
MUST_USE bool peer_link_open(struct control *control, struct peer_call **call,
                             struct guest_link *out, struct error *err);
/* Whether it is such a link, and has ended for want of the worker and not of the guest. */
bool peer_link_was_lost(const struct guest_link *link);

/* peer_server.c */
struct peer_server;
MUST_USE bool peer_server_start(struct control *control, struct peers *peers,
                                struct peer_server **out, struct error *err);
void peer_server_stop(struct peer_server *server);

/* peer_answers.c. Reads one request and serves it. False if the channel is of no more use. */
MUST_USE bool peer_answer(struct control *control, struct peer_channel *channel);
