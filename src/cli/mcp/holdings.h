/*
 * The sandboxes and checkpoints of a session. A model knows them by names that mean something
 * only here, so nothing that it says becomes part of a request's path. The table is in memory that
 * the janitor shares, and an entry is made ahead of its request.
 */
#pragma once

#include "base/id.h"
#include "cli/client.h"

#define MCP_FIRST_NAME "main"
#define THE_PERSON "the person who started this server"

enum {
    MCP_NAME_SIZE = 65
};

enum holding_kind {
    HOLDING_SANDBOX,
    HOLDING_CHECKPOINT,
};

/* Copies of these are passed around, since an entry may go at any time. */
struct handle {
    char name[MCP_NAME_SIZE];
    char id[ID_SIZE];
};

struct holding {
    /* Set last, as we may be killed between any two writes. */
    _Atomic enum {
        HOLDING_FREE,
        HOLDING_ASKED, /* its request, sent again with `key`, tells what was made */
        HOLDING_MADE,
        HOLDING_BORROWED,
    } state;
    enum holding_kind kind;
    struct handle handle;
    struct handle source; /* what it was taken or forked from; of the first, maybe a checkpoint */
    char key[ID_SIZE];
    json_t *policy;     /* of a fork: the first sandbox's, when it last had the same */
    json_int_t log_seq; /* how far its refusals have been told */
    bool is_awaited;    /* a call is waiting for the outcome of its request */
    bool is_astray;     /* of a fork: the person has been told that it lacks the first's policy */
};

struct holdings {
    pthread_mutex_t lock;
    struct holding *entry; /* the first is the first sandbox's */
    size_t count;
    uint32_t max[2], serial[2]; /* by kind */
    json_t *create_body, *fork_body;
};

/* Set `max` and the bodies first. */
MUST_USE bool holdings_open(struct holdings *holdings, struct error *err);
void holdings_free(struct holdings *holdings);

/* By name, in any case. `source` may be NULL. */
MUST_USE bool holdings_find(struct holdings *holdings, enum holding_kind kind, const char *name,
                            struct handle *out, struct handle *source, struct error *err);
/* The entry with this id, or NULL. Hold the lock. */
struct holding *holdings_entry(struct holdings *holdings, const char *id);
/* False unless entry `index` is of this kind and exists. `source` may be NULL. */
bool holdings_at(struct holdings *holdings, size_t index, enum holding_kind kind,
                 struct handle *out, struct handle *source);

/* Makes a fork or a checkpoint of `source`. `name` may be NULL, and so may a fork's `policy`. */
MUST_USE bool holdings_make(struct holdings *holdings, struct client *client,
                            enum holding_kind kind, const char *name, const struct handle *source,
                            json_t *policy, struct handle *out, struct error *err);
/* Repeats the request of entry `index`, if its outcome was lost. True if the entry is now made. */
bool holdings_recover(struct holdings *holdings, struct client *client, size_t index,
                      enum holding_kind kind, struct handle *out);
/* One that is gone already is no failure. */
MUST_USE bool holdings_delete(struct holdings *holdings, struct client *client,
                              enum holding_kind kind, const char *id, struct error *err);

/* Whether anything may have been made. */
bool holdings_any(const struct holdings *holdings);
/* Deletes all that was made, however far that came. Reports failures itself. */
bool holdings_delete_all(struct holdings *holdings, struct client *client);
