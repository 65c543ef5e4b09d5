/* Sessions of every kind, and their attach tokens. As in control.h. */
#pragma once

#include "control/command.h"

#define ATTACH_TOKEN_PREFIX "dpt_"

/* What a session leads to. All borrowed; the fields of other kinds are unset. */
struct session_target {
    enum session_kind kind;
    struct command command;
    struct {
        const char *path;
        bool recursive;
    } folder;
    uint16_t port;
    const char *protocol; /* "http", "tcp" or "cdp" */
};

json_t *session_target_to_json(const struct session_target *target);
/* The result borrows from the session. */
struct session_target session_target_of(const struct session *session);

/* Runs nothing. A repeated key gives the same session, with a token that replaces the old one. */
MUST_USE bool control_create_session(struct control *control, const struct caller *caller,
                                     const char *sandbox_id, const struct session_target *target,
                                     const struct request_key *key, struct session *out,
                                     char token[TOKEN_SIZE], struct refusal *why);
MUST_USE bool control_list_sessions(struct control *control, const struct caller *caller,
                                    const struct session_filter *filter, session_visitor *visit,
                                    void *context, struct error *err);

struct session_address {
    const char *sandbox_id, *session_id;
};

MUST_USE bool control_get_session(struct control *control, const struct caller *caller,
                                  struct session_address address, struct session *out,
                                  struct refusal *why);
/* Voids its token and ends its holds, but not its process. Can be repeated. */
MUST_USE bool control_revoke_session(struct control *control, const struct caller *caller,
                                     struct session_address address, struct session *out,
                                     struct refusal *why);

/*
 * ERR_INVALID for a malformed id or token; otherwise REASON_NO_SESSION (also once it has expired
 * or its sandbox is deleted), REASON_BAD_TOKEN (also once revoked) or REASON_WRONG_SESSION.
 */
MUST_USE bool control_authenticate_session(struct control *control, const char *session_id,
                                           const char *token, struct session *out,
                                           struct refusal *why);

/* A use of a session, which a revocation has to end. Start from {0}. */
struct session_hold {
    struct watch *watch; /* the controller's own */
};

#define autohold __attribute__((cleanup(session_hold_drop)))
void session_hold_drop(struct session_hold *hold);
/* A revocation also counts as a change to the sandbox, so a hold needs no descriptor of its own. */
bool session_hold_revoked(const struct session_hold *hold);
/*
 * Unless `socket` is -1, a revocation shuts it down, so it must outlive the hold. REASON_NO_SESSION
 * if the session has been revoked already.
 */
MUST_USE bool control_hold_session(struct control *control, const struct session *session,
                                   int socket, struct session_hold *out, struct refusal *why);
/* For a use that is no attachment: marks the session as open. */
void control_note_session_open(struct control *control, const struct session *session);
/* Ends the holds of sessions whose revocation, on another replica, this one may have missed. */
void sessions_recheck_holds(struct control *control);
