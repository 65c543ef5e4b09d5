/* Sessions: what an attach token opens. */
#pragma once

#include "store/store.h"

enum session_kind {
    SESSION_PROCESS,
    SESSION_TERMINAL,
    SESSION_FILE_WATCH,
    SESSION_PORT,
    SESSION_PROTOCOL,
    SESSION_KIND_COUNT
};

enum session_state {
    SESSION_PENDING,   /* nobody has attached, so its process has not been started */
    SESSION_ATTACHING, /* the agent has been asked to start it */
    SESSION_OPEN,
    SESSION_CLOSED, /* a reader saw its process end */
    SESSION_REVOKED,
    SESSION_STATE_COUNT
};

extern const char *const session_kind_names[SESSION_KIND_COUNT];
extern const char *const session_id_prefixes[SESSION_KIND_COUNT];
extern const char *const session_state_names[SESSION_STATE_COUNT];

/* If it has a process, that has the same id. */
struct session {
    char id[ID_SIZE], org_id[ID_SIZE], sandbox_id[ID_SIZE];
    enum session_kind kind;
    enum session_state state;
    json_t *target; /* as session_target_to_json writes it */
    char token_hash[DIGEST_SIZE];
    int64_t token_expires_at, created_at, updated_at, expires_at;
    int64_t attach_count;
    char reconnect_reason[WORD_SIZE]; /* of the latest attach but the first */
};

/* Start from {0}. */
#define autosession __attribute__((cleanup(session_free)))
void session_free(struct session *session);

bool session_id_valid(const char *id);
bool session_has_process(enum session_kind kind);
bool session_has_port(enum session_kind kind);
/* Whether it can be followed without a WebSocket. */
bool session_has_events(enum session_kind kind);

MUST_USE bool store_put_session(struct transaction *tx, const struct session *session,
                                struct error *err);
MUST_USE bool store_get_session(struct transaction *tx, const char *id, struct session *out,
                                struct error *err);
MUST_USE bool store_get_session_by_token(struct transaction *tx, const char *token_hash,
                                         struct session *out, struct error *err);

struct session_filter {
    const char *sandbox_id;
    const char *kind;     /* one of session_kind_names, or NULL */
    const char *after_id; /* or "" */
    size_t limit;
};

/* `session` is valid during the call. False ends the listing. */
typedef bool session_visitor(void *context, const struct session *session);

/* Newest first, without those that have expired. */
MUST_USE bool store_list_sessions(struct transaction *tx, const struct session_filter *filter,
                                  session_visitor *visit, void *context, struct error *err);
