/* Sessions: what an attach token opens. */
#pragma once

#include "store/store.h"

enum session_state {
    SESSION_PENDING,   /* its process has not been started */
    SESSION_ATTACHING, /* the agent has been asked to start it */
    SESSION_OPEN,      /* it has been started */
    SESSION_CLOSED,    /* a reader saw it end */
    SESSION_STATE_COUNT
};

extern const char *const session_state_names[SESSION_STATE_COUNT];

/* A command that waits for, or has had, its first reader. Its id is also its process's. */
struct session {
    char id[ID_SIZE], org_id[ID_SIZE], sandbox_id[ID_SIZE];
    enum session_state state;
    json_t *command; /* as command_to_json writes it */
    char token_hash[DIGEST_SIZE];
    int64_t token_expires_at, created_at, updated_at, expires_at;
};

/* Start from {0}. */
#define autosession __attribute__((cleanup(session_free)))
void session_free(struct session *session);

MUST_USE bool store_put_session(struct transaction *tx, const struct session *session,
                                struct error *err);
MUST_USE bool store_get_session(struct transaction *tx, const char *id, struct session *out,
                                struct error *err);
MUST_USE bool store_get_session_by_token(struct transaction *tx, const char *token_hash,
                                         struct session *out, struct error *err);
