/*
 * Sessions and their tokens. Only a revocation is synced: a power cut that could lose a session
 * also takes its process, and the flush at the end of a suspend covers the ones that it saves.
 */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/check.h"
#include "control/internal.h"
#include "control/lifecycle.h"

enum {
    ATTACH_TOKEN_BYTES = 32,
    ATTACH_TOKEN_VALID_MS = 5 * 60 * 1000,
    /*
     * The agent starts a process id once, for as long as it has its record. A start whose outcome
     * we never learnt is offered again only while that record is sure to be there.
     */
    START_RETRY_MS = 5 * 60 * 1000,
};

static bool refuse_missing(struct refusal *why)
{
    return refuse(why, ERR_NOT_FOUND, REASON_NO_SESSION,
                  "no such session: it may have expired, or its sandbox may be deleted");
}

static bool get_kept_session(struct transaction *tx, const char *id, struct session *out,
                             struct refusal *why)
{
    bool found = store_get_session(tx, id, out, &why->error);
    if (!found && why->error.kind != ERR_NOT_FOUND)
        return false;
    return (found && out->expires_at > clock_wall_ms()) || refuse_missing(why);
}

static bool get_live_session(struct transaction *tx, const char *id, struct session *out,
                             struct refusal *why)
{
    return get_kept_session(tx, id, out, why) &&
           (out->state != SESSION_REVOKED ||
            refuse(why, ERR_NOT_FOUND, REASON_NO_SESSION, "the session was revoked"));
}

static bool recall_session(struct transaction *tx, const char *id, struct session *out,
                           struct refusal *why)
{
    return get_live_session(tx, id, out, why) ||
           (why->error.kind == ERR_NOT_FOUND &&
            refuse(why, ERR_CONFLICT, REASON_SESSION_ENDED,
                   "the session that this idempotency key made has ended"));
}

static bool draft_session(struct transaction *tx, const char *org_id, const char *sandbox_id,
                          const struct session_target *target, struct session *out,
                          struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    if (!store_get_sandbox(tx, org_id, sandbox_id, &sandbox, &why->error))
        return false;
    if (sandbox.state != SANDBOX_RUNNING && !lifecycle_arriving(&sandbox))
        return refuse_not_running(why, sandbox.state);
    int64_t now = clock_wall_ms();
    *out = (struct session){.kind = target->kind,
                            .target = session_target_to_json(target),
                            .created_at = now,
                            .updated_at = now,
                            .expires_at = now + SESSION_KEPT_MS};
    id_new(out->id, session_id_prefixes[target->kind]);
    text_copy(out->org_id, ID_SIZE, org_id);
    text_copy(out->sandbox_id, ID_SIZE, sandbox_id);
    return true;
}

static bool check_target(const struct session_target *target, struct refusal *why)
{
    if (session_has_process(target->kind))
        return check_command(&target->command, why);
    return session_has_port(target->kind) || check_guest_path(target->folder.path, "path", why);
}

bool control_create_session(struct control *control, const struct caller *caller,
                            const char *sandbox_id, const struct session_target *target,
                            const struct request_key *key, struct session *out,
                            char token[TOKEN_SIZE], struct refusal *why)
{
    struct error *err = &why->error;
    char earlier_id[ID_SIZE];
    autorollback struct transaction tx = {0};
    enum use use = session_has_process(target->kind) ? USE_COMMAND : USE_ACCESS;
    if (!check_target(target, why) ||
        !access_announce(control, caller->org_id, sandbox_id, use, why) ||
        !store_begin_for(control->store, ACCESS_NOTE, caller->org_id, &tx, err) ||
        !key_recall(&tx, caller->org_id, key, earlier_id, why))
        return false;
    bool ready = earlier_id[0] ? recall_session(&tx, earlier_id, out, why)
                               : draft_session(&tx, caller->org_id, sandbox_id, target, out, why) &&
                                     key_remember(&tx, caller->org_id, key, out->id, err);
    if (!ready)
        return false;
    token_new(token, out->token_hash, ATTACH_TOKEN_PREFIX, ATTACH_TOKEN_BYTES);
    out->token_expires_at = clock_wall_ms() + ATTACH_TOKEN_VALID_MS;
    return store_put_session(&tx, out, err) && store_commit(&tx, err);
}

static bool is_attach_token(const char *token)
{
    const size_t digits = 2 * (size_t)ATTACH_TOKEN_BYTES;
    const char *secret =
        text_starts(token, ATTACH_TOKEN_PREFIX) ? token + strlen(ATTACH_TOKEN_PREFIX) : "";
    return strlen(secret) == digits && strspn(secret, "0123456789abcdefABCDEF") == digits;
}

bool control_authenticate_session(struct control *control, const char *session_id,
                                  const char *token, struct session *out, struct refusal *why)
{
    struct error *err = &why->error;
    if (!session_id_valid(session_id))
        return fail(err, ERR_INVALID, "this is not the id of a session");
    if (!is_attach_token(token))
        return fail(err, ERR_INVALID,
                    "the data plane takes the session's attach token (" ATTACH_TOKEN_PREFIX
                    " and 64 hex digits), and no other");
    char hash[DIGEST_SIZE];
    digest_bytes(hash, text_slice(token));
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !get_kept_session(&tx, session_id, out, why))
        return false;
    if (text_equal(hash, out->token_hash) && out->state == SESSION_REVOKED)
        return refuse(why, ERR_DENIED, REASON_BAD_TOKEN, "the session was revoked");
    if (text_equal(hash, out->token_hash))
        return out->token_expires_at > clock_wall_ms() ||
               refuse(why, ERR_DENIED, REASON_BAD_TOKEN,
                      "the attach token has expired; repeat the request that made the session, "
                      "with its idempotency key, for a new one");
    autosession struct session other = {0};
    if (store_get_session_by_token(&tx, hash, &other, err))
        return refuse(why, ERR_DENIED, REASON_WRONG_SESSION, "the token is for another session");
    return err->kind == ERR_NOT_FOUND &&
           refuse(why, ERR_DENIED, REASON_BAD_TOKEN, "the attach token is not valid");
}

static bool commit_state(struct transaction *tx, struct session *session, enum session_state state,
                         struct error *err)
{
    session->state = state;
    session->updated_at = clock_wall_ms();
    return store_put_session(tx, session, err) && store_commit(tx, err);
}

bool control_list_sessions(struct control *control, const struct caller *caller,
                           const struct session_filter *filter, session_visitor *visit,
                           void *context, struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_sandbox(&tx, caller->org_id, filter->sandbox_id, &sandbox, err) &&
           store_list_sessions(&tx, filter, visit, context, err);
}

static bool get_own_session(struct transaction *tx, const struct caller *caller,
                            struct session_address address, struct session *out,
                            struct refusal *why)
{
    return get_kept_session(tx, address.session_id, out, why) &&
           ((text_equal(out->org_id, caller->org_id) &&
             text_equal(out->sandbox_id, address.sandbox_id)) ||
            refuse_missing(why));
}

bool control_get_session(struct control *control, const struct caller *caller,
                         struct session_address address, struct session *out, struct refusal *why)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, &why->error) &&
           get_own_session(&tx, caller, address, out, why);
}

bool control_revoke_session(struct control *control, const struct caller *caller,
                            struct session_address address, struct session *out,
                            struct refusal *why)
{
    struct error *err = &why->error;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) ||
        !get_own_session(&tx, caller, address, out, why) ||
        !(out->state == SESSION_REVOKED ? store_commit(&tx, err)
                                        : commit_state(&tx, out, SESSION_REVOKED, err)))
        return false;
    watches_revoke(&control->watches, out->id);
    return store_sync(control->store, err);
}

void session_hold_drop(struct session_hold *hold)
{
    watch_drop(&hold->watch);
}

bool session_hold_revoked(const struct session_hold *hold)
{
    return hold->watch->revoked;
}

bool control_hold_session(struct control *control, const struct session *session, int socket,
                          struct session_hold *out, struct refusal *why)
{
    out->watch = watch_open_hold(&control->watches, session, socket);
    /* A revocation since the token was checked would have missed the hold. */
    autosession struct session current = {0};
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, &why->error) &&
           get_live_session(&tx, session->id, &current, why);
}

static bool recheck_hold(struct control *control, const char *session_id, struct error *err)
{
    autosession struct session session = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err) ||
        !store_get_session(&tx, session_id, &session, err))
        return err->kind == ERR_NOT_FOUND;
    if (session.state == SESSION_REVOKED)
        watches_end_holds(&control->watches, session_id);
    return true;
}

void sessions_recheck_holds(struct control *control)
{
    autonames struct names held = {0};
    struct error err;
    watches_list_held(&control->watches, &held);
    for (size_t i = 0; i < held.count && !control->stopping; i++)
        if (!recheck_hold(control, held.name[i], &err)) {
            log_warning("look for revoked sessions: %s", err.text);
            return;
        }
}

void control_note_session_open(struct control *control, const struct session *session)
{
    if (session->state == SESSION_PENDING)
        session_advance(control, session->org_id, session->id, SESSION_OPEN);
}

bool session_begin_start(struct control *control, const char *org_id, const char *session_id,
                         bool interactive, bool *starts, struct refusal *why)
{
    autosession struct session session = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_NOTE, org_id, &tx, &why->error) ||
        !get_live_session(&tx, session_id, &session, why))
        return false;
    bool may_start = interactive || !command_from_json(session.target).cols;
    if (session.state != SESSION_PENDING) {
        *starts = may_start && session.state == SESSION_ATTACHING &&
                  clock_wall_ms() - session.updated_at < START_RETRY_MS;
        return true;
    }
    if (!may_start)
        return refuse_field(why, "pty", "only a WebSocket can start a command on a terminal");
    *starts = true;
    return commit_state(&tx, &session, SESSION_ATTACHING, &why->error);
}

static bool advance(struct control *control, const char *org_id, const char *session_id,
                    enum session_state state, struct error *err)
{
    autosession struct session session = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_NOTE, org_id, &tx, err) ||
        !store_get_session(&tx, session_id, &session, err))
        return false;
    bool start_refused = session.state == SESSION_ATTACHING && state == SESSION_PENDING;
    return (state <= session.state && !start_refused) || commit_state(&tx, &session, state, err);
}

void session_advance(struct control *control, const char *org_id, const char *session_id,
                     enum session_state state)
{
    struct error err;
    if (!advance(control, org_id, session_id, state, &err) && err.kind != ERR_NOT_FOUND)
        log_warning("record %s as %s: %s", session_id, session_state_names[state], err.text);
}

static bool count_attach(struct control *control, const char *org_id, const char *session_id,
                         bool vm_changed, struct error *err)
{
    autosession struct session session = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_NOTE, org_id, &tx, err) ||
        !store_get_session(&tx, session_id, &session, err))
        return false;
    if (session.attach_count++)
        text_copy(session.reconnect_reason, WORD_SIZE,
                  vm_changed ? "route_generation_changed" : "client_reconnected");
    return commit_state(&tx, &session, MAX_OF(session.state, SESSION_OPEN), err);
}

void session_count_attach(struct control *control, const char *org_id, const char *session_id,
                          bool vm_changed)
{
    struct error err;
    if (!count_attach(control, org_id, session_id, vm_changed, &err) && err.kind != ERR_NOT_FOUND)
        log_warning("record an attach to %s: %s", session_id, err.text);
}
