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

static json_t *render_user_if_any(const struct principal *who)
{
    return who->user.id[0] ? render_user(&who->user) : NULL;
}

bool log_in(struct call *call)
{
    const struct principal *who = &call->guard.deed.who;
    json_auto_t *body = NULL;
    struct user_request request = {0};
    char token[TOKEN_SIZE];
    if (!call_read_confidential_json(call, LOGIN_BODY_MAX_SIZE, &body))
        return false;
    /* Beside an address, a code is ignored like any other field. */
    const char *code = json_object_get(body, "email") ? NULL : json_text_at(body, "code");
    if (!code && !parse_login(body, &request, &call->problem))
        return false;
    request.wait = call_wait(call);
    guard_describe(&call->guard, &(struct guarded_route){call->route->method, call->route->path});
    struct deed *deed = call_deed(call, STATUS_OK);
    if (code ? !control_use_login_link(call->control, deed, code, token, &call->problem.why)
             : !control_log_in(call->control, deed, &request, token, &call->problem.why))
        return refuse_login(call);
    exchange_add_header(call->exchange, "Cache-Control", "no-store");
    return call_respond(call, STATUS_OK,
                        json_pack("{ss so so? so}", "token", token, "expires_at",
                                  render_time(principal_expiry(who)), "user",
                                  render_user_if_any(who), "org", render_org(&who->org)));
}

static bool make_login_link(struct call *call)
{
    struct pass pass;
    char code[TOKEN_SIZE];
    if (!control_make_login_link(call->control, call_deed(call, STATUS_CREATED), &pass, code,
                                 &call->problem.why.error))
        return false;
    exchange_add_header(call->exchange, "Cache-Control", "no-store");
    return call_respond(call, STATUS_CREATED,
                        json_pack("{ss ss so}", "id", pass.id, "code", code, "expires_at",
                                  render_time(pass.expires_at)));
}

static bool get_me(struct call *call)
{
    const struct principal *who = &call->guard.deed.who;
    return call_respond(call, STATUS_OK,
                        json_pack("{so? so ss ss so? so}", "user", render_user_if_any(who), "org",
                                  render_org(&who->org), "substrate", "airlock", "role",
                                  role_names[who->caller.role], "key",
                                  who->token.kind == TOKEN_KEY ? render_api_key(&who->token) : NULL,
                                  "expires_at", render_time(principal_expiry(who))));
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
    {"POST", "/auth/v1/login-links", NULL, make_login_link, .role = ROLE_READ_ONLY,
     .personal = true},
    {"DELETE", "/admin/api/v1/local-tokens", NULL, end_local_tokens, .role = ROLE_OPERATOR,
     .personal = true},
    {"DELETE", "/auth/v1/session", NULL, log_out, .role = ROLE_READ_ONLY, .personal = true},
    {0},
};
