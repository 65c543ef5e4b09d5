#include "api/render.h"

#include "base/clock.h"

const char *const file_event_names[FILE_EVENT_OVERFLOW] = {
    [FILE_EVENT_CREATED] = "created", [FILE_EVENT_MODIFIED] = "modified",
    [FILE_EVENT_REMOVED] = "removed", [FILE_EVENT_RENAMED] = "renamed",
    [FILE_EVENT_CHMOD] = "chmod",
};

static json_t *render_attach(const struct session *session, const char *token)
{
    bool proxied = session_has_port(session->kind);
    json_t *transports = json_pack("[s*ss]", proxied ? NULL : "first_frame",
                                   "sec_websocket_protocol", "authorization_header");
    return json_pack(
        "{so so? ss so so}", "url",
        json_sprintf("/v1/sessions/%s/%s", session->id, proxied ? "proxy" : "attach"), "events_url",
        session_has_events(session->kind) ? json_sprintf("/v1/sessions/%s/events", session->id)
                                          : NULL,
        "token", token, "expires_at", render_time(session->token_expires_at), "token_transport",
        transports);
}

json_t *render_command(const struct session *session, const char *token)
{
    return json_pack(
        "{ss ss ss ss so so so so}", "session_id", session->id, "process_id", session->id,
        "sandbox_id", session->sandbox_id, "state", session_state_names[session->state], "attach",
        render_attach(session, token), "created_at", render_time(session->created_at), "updated_at",
        render_time(session->updated_at), "expires_at", render_time(session->expires_at));
}

json_t *render_session(const struct session *session, const char *token)
{
    const struct session_target target = session_target_of(session);
    const char *kind = session_kind_names[session->kind];
    const char *reason = session->reconnect_reason;
    json_t *out =
        json_pack("{ss ss ss ss sI ss? s[o]}", "id", session->id, "sandbox_id", session->sandbox_id,
                  "kind", kind, "state", session_state_names[session->state], "reconnect_count",
                  (json_int_t)MAX_OF(session->attach_count - 1, 0), "last_reconnect_reason",
                  reason[0] ? reason : NULL, "scopes", json_sprintf("%s:connect", kind));
    json_object_update_new(out, json_pack("{so? ss? ss? so?}", "target_port",
                                          target.port ? json_integer(target.port) : NULL,
                                          "target_protocol", target.protocol, "target_path",
                                          target.folder.path, "attach",
                                          token ? render_attach(session, token) : NULL));
    json_object_set_new(out, "created_at", render_time(session->created_at));
    json_object_set_new(out, "updated_at", render_time(session->updated_at));
    json_object_set_new(out, "expires_at", render_time(session->expires_at));
    return out;
}

const char *render_exit_status(const struct process_exit *exit)
{
    switch (exit->how) {
    case PROCESS_EXITED:
        return "exited";
    case PROCESS_SIGNALED:
        return "signaled";
    case PROCESS_TIMED_OUT:
        return "timed_out";
    default:
        return "unknown";
    }
}

void render_exit_cause(json_t *object, const struct process_exit *exit)
{
    if (exit->out_of_memory)
        json_object_set_new(object, "cause", json_string("out_of_memory"));
}

json_t *render_time(int64_t wall_ms)
{
    char text[TIMESTAMP_SIZE];
    clock_format(text, wall_ms);
    return wall_ms ? json_string(text) : json_null();
}

static const char *wake_action(enum sandbox_state state)
{
    switch (state) {
    case SANDBOX_FAILED:
    case SANDBOX_DELETING:
    case SANDBOX_DELETED:
        return NULL;
    case SANDBOX_STOPPING:
    case SANDBOX_STOPPED:
        return "start";
    default:
        return "wake";
    }
}

void render_facts(json_t *object, const struct refusal *why, const char *sandbox_id)
{
    if (why->field)
        json_object_set_new(object, "field", json_string(why->field));
    if (why->reason[0])
        json_object_set_new(object, "reason", json_string(why->reason));
    if (why->state == SANDBOX_NONE)
        return;
    json_object_set_new(object, "state", json_string(sandbox_state_names[why->state]));
    const char *action = wake_action(why->state);
    if (action && sandbox_id)
        json_object_set_new(object, "wake",
                            json_sprintf("POST /v1/sandboxes/%s:%s", sandbox_id, action));
}

json_t *render_details(const struct refusal *why, const char *sandbox_id)
{
    json_auto_t *facts = json_object();
    render_facts(facts, why, sandbox_id);
    json_t *details = json_array();
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (facts, key, value)
        json_array_append_new(details, json_pack("{ss sO}", "key", key, "value", value));
    return details;
}
