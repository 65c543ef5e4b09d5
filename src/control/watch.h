/* Those who wait for a sandbox to change, and the limits on how many of them follow a process. */
#pragma once

#include "base/file.h"
#include "base/wait.h"
#include "store/sessions.h"

#include <stdatomic.h>

enum {
    WATCH_CHAINS = 1024
};

struct watches {
    pthread_mutex_t mutex;
    /* By sandbox, so that a request never walks the streams of all the others. */
    struct watch *chain[WATCH_CHAINS];
    struct stream_tally *tallies; /* one for each organisation that has streams */
    struct store *store;          /* by which the other members of a cluster are told */
};

/* What keeps a sandbox from being idle. A command is an access too. */
enum use {
    USE_NONE,
    USE_ACCESS,
    USE_COMMAND,
};

struct watch {
    int event; /* raised by each change: clear it, then read the store. A hold has none */
    char org_id[ID_SIZE], sandbox_id[ID_SIZE];
    char sole_session_id[ID_SIZE];
    char held_session_id[ID_SIZE]; /* of a hold */
    int held_socket;
    atomic_bool revoked;
    bool stream;
    enum use use;
    size_t uses_on_worker; /* once a worker counts it too: all of the sandbox's, at that time */
    struct watches *all;
    struct watch *next, *previous;
};

#define autowatch __attribute__((cleanup(watch_drop)))
void watch_drop(struct watch **watch);

MUST_USE bool watch_open(struct watches *watches, const char *org_id, const char *sandbox_id,
                         struct watch **out, struct error *err);
/* Counts it as a stream; with `sole_session_id`, as the only such stream of that session. */
MUST_USE bool watch_claim_stream(struct watch *watch, const char *sole_session_id,
                                 struct refusal *why);
/* `socket` may be -1. */
struct watch *watch_open_hold(struct watches *watches, const struct session *session, int socket);
void watch_claim_use(struct watch *watch, enum use use);
size_t watches_count_uses(struct watches *watches, const char *sandbox_id, enum use use);
/* Returns after the next change, or one since the last call. */
MUST_USE bool watch_wait(struct watch *watch, struct wait wait, struct error *err);
void watches_notify(struct watches *watches, const char *sandbox_id);
/* Marks the session's holds, shuts their sockets down, and raises its sandbox's events. */
void watches_revoke(struct watches *watches, const char *session_id);
/* Those two for this process alone. A `sandbox_id` of NULL stands for all. */
void watches_raise(struct watches *watches, const char *sandbox_id);
void watches_end_holds(struct watches *watches, const char *session_id);
/* The id of each hold's session. */
void watches_list_held(struct watches *watches, struct names *out);
