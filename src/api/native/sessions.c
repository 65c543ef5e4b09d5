/* The routes of sessions. */
#include "api/native/page.h"
#include "api/native/requests.h"
#include "api/render.h"
#include "base/text.h"

#include <ctype.h>

static bool create(struct call *call, enum session_kind kind)
{
    json_auto_t *body = NULL;
    struct session_target target;
    if (!call_read_optional_json(call, &body))
        return false;
    if (kind == SESSION_TERMINAL)
        complete_terminal_request(body);
    if (!parse_session(body, kind, &target, &call->problem))
        return false;
    json_auto_t *described = session_target_to_json(&target);
    const struct request_key key = call_key(call, described);
    autosession struct session session = {0};
    char token[TOKEN_SIZE];
    return control_create_session(call->control, &call->caller, call->sandbox_id, &target, &key,
                                  &session, token, &call->problem.why) &&
           call_respond(call, STATUS_CREATED, render_session(&session, token));
}

static bool create_process_session(struct call *call)
{
    return create(call, SESSION_PROCESS);
}

static bool create_terminal_session(struct call *call)
{
    return create(call, SESSION_TERMINAL);
}

static bool create_watch_session(struct call *call)
{
    return create(call, SESSION_FILE_WATCH);
}

static bool create_port_session(struct call *call)
{
    return create(call, SESSION_PORT);
}

static bool create_protocol_session(struct call *call)
{
    return create(call, SESSION_PROTOCOL);
}

static bool read_kind(struct call *call, const char **out)
{
    const char *kind = url_query(&call->exchange->url, "kind");
    for (size_t i = 0; kind && i < SESSION_KIND_COUNT; i++)
        if (text_equal(kind, session_kind_names[i]))
            *out = kind;
    return *out || !kind || !kind[0] ||
           reject_field(&call->problem, STATUS_BAD_REQUEST, "kind",
                        "kind must be one of process, terminal, file_watch, port, protocol");
}

static bool add_session(void *page, const struct session *session)
{
    return page_add(page, session->id, render_session(session, NULL));
}

static bool list_sessions(struct call *call)
{
    autopage struct page page = {0};
    struct session_filter filter = {.sandbox_id = call->sandbox_id, .after_id = page.after};
    if (!read_kind(call, &filter.kind) || !page_open(call, "sessions", &page))
        return false;
    filter.limit = page.limit + 1;
    return control_list_sessions(call->control, &call->caller, &filter, add_session, &page,
                                 &call->problem.why.error) &&
           page_respond(call, &page);
}

static bool read_address(struct call *call, struct session_address *out)
{
    /* A UUID's digits have no case. */
    for (char *at = call->session_id + strcspn(call->session_id, "_"); *at; at++)
        *at = (char)tolower((unsigned char)*at);
    *out = (struct session_address){call->sandbox_id, call->session_id};
    return session_id_valid(call->session_id) ||
           reject(&call->problem, STATUS_BAD_REQUEST, "the path must end in a session's id");
}

static bool get_session(struct call *call)
{
    struct session_address address;
    autosession struct session session = {0};
    return read_address(call, &address) &&
           control_get_session(call->control, &call->caller, address, &session,
                               &call->problem.why) &&
           call_respond(call, STATUS_OK, render_session(&session, NULL));
}

static bool revoke_session(struct call *call)
{
    struct session_address address;
    autosession struct session session = {0};
    return read_address(call, &address) &&
           control_revoke_session(call->control, &call->caller, address, &session,
                                  &call->problem.why) &&
           call_respond(call, STATUS_OK, render_session(&session, NULL));
}

const struct route session_routes[] = {
    {"POST", SANDBOX_PATH "/process-sessions", NULL, create_process_session, .needs_key = true},
    {"POST", SANDBOX_PATH "/terminal-sessions", NULL, create_terminal_session, .needs_key = true},
    {"POST", SANDBOX_PATH "/file-watch-sessions", NULL, create_watch_session, .needs_key = true},
    {"POST", SANDBOX_PATH "/port-sessions", NULL, create_port_session, .needs_key = true},
    {"POST", SANDBOX_PATH "/protocol-sessions", NULL, create_protocol_session, .needs_key = true},
    {"GET", SANDBOX_PATH "/sessions", NULL, list_sessions},
    {"GET", SANDBOX_PATH "/sessions/{session_id}", NULL, get_session},
    {"DELETE", SANDBOX_PATH "/sessions/{session_id}", NULL, revoke_session},
    {0},
};
