/* The routes below /auth. */
#include "api/native/call.h"
#include "api/native/team_objects.h"
#include "api/native/team_requests.h"
#include "api/render.h"
#include "base/text.h"

/* Clients of this route look for the message under "error". */
static bool refuse_login(struct call *call)
{
    if (call->problem.why.error.kind == ERR_LIMIT)
        call->retry_after_s = GUESS_RETURNS_SECONDS;
    if (!text_equal(call->problem.why.reason, REASON_BAD_LOGIN))
        return false;
    call->problem.status = STATUS_UNAUTHORIZED;
    json_t *body = call_render_problem(call);
    json_object_set(body, "error", json_object_get(body, "message"));
    exchange_add_header(call->exchange, "WWW-Authenticate", "Bearer");
    return call_respond(call, STATUS_UNAUTHORIZED, body);
}

bool log_in(struct call *call)
{
    const struct principal *who = &call->guard.deed.who;
    json_auto_t *body = NULL;
    struct user_request request;
    char token[TOKEN_SIZE];
    if (!call_read_confidential_json(call, LOGIN_BODY_MAX_SIZE, &body) ||
        !parse_login(body, &request, &call->problem))
        return false;
    request.wait = call_wait(call);
    guard_describe(&call->guard, &(struct guarded_route){call->route->method, call->route->path});
    if (!control_log_in(call->control, call_deed(call, STATUS_OK), &request, token,
                        &call->problem.why))
        return refuse_login(call);
    exchange_add_header(call->exchange, "Cache-Control", "no-store");
    return call_respond(call, STATUS_OK,
                        json_pack("{ss so so so}", "token", token, "expires_at",
                                  render_time(who->token.expires_at), "user",
                                  render_user(&who->user), "org", render_org(&who->org)));
}

static bool get_me(struct call *call)
{
    const struct principal *who = &call->guard.deed.who;
    return call_respond(call, STATUS_OK,
                        json_pack("{so? so ss ss so? so}", "user",
                                  who->user.id[0] ? render_user(&who->user) : NULL, "org",
                                  render_org(&who->org), "substrate", "airlock", "role",
                                  role_names[who->caller.role], "key",
                                  who->token.kind == TOKEN_KEY ? render_api_key(&who->token) : NULL,
                                  "expires_at", render_time(who->token.expires_at)));
}

static bool end_local_tokens(struct call *call)
{
    return control_end_local_tokens(call->control, call_deed(call, STATUS_NO_CONTENT),
                                    &call->problem.why.error) &&
           call_respond_with_nothing(call);
}

static bool log_out(struct call *call)
{
    return control_log_out(call->control, call_deed(call, STATUS_NO_CONTENT),
                           &call->problem.why.error) &&
           call_respond_with_nothing(call);
}

const struct route login_routes[] = {
    {"GET", "/auth/v1/me", NULL, get_me, .personal = true},
    {"DELETE", "/admin/api/v1/local-tokens", NULL, end_local_tokens, .role = ROLE_OPERATOR,
     .personal = true},
    {"DELETE", "/auth/v1/session", NULL, log_out, .role = ROLE_READ_ONLY, .personal = true},
    {0},
};
