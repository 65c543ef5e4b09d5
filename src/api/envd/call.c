#include "api/envd/call.h"

#include "api/data/ports.h"
#include "api/e2b/objects.h"
#include "api/respond.h"
#include "base/log.h"
#include "base/text.h"
#include "control/entry.h"
#include "control/refusal.h"

/* False. */
static bool sandbox_failed(struct envd_call *call)
{
    return call->why.error.kind == ERR_NOT_FOUND && refuse_not_running(&call->why, SANDBOX_DELETED);
}

bool envd_find_sandbox(struct envd_call *call)
{
    autosandbox struct sandbox sandbox = {0};
    if (!control_find_sandbox(call->control, call->address.sandbox_id, &sandbox, &call->owner,
                              &call->why.error))
        return sandbox_failed(call);
    e2b_template_id(&sandbox, call->template_id);
    return true;
}

bool envd_authenticate(struct envd_call *call)
{
    const char *token = exchange_header(call->exchange, "X-Access-Token");
    if (call->address.given_id[0] && !envd_find_sandbox(call))
        return false;
    return (call->address.given_id[0] &&
            control_entry_token_fits(call->control, call->address.sandbox_id, ENTRY_AGENT,
                                     token)) ||
           refuse(&call->why, ERR_DENIED, REASON_BAD_TOKEN, "the sandbox's access token is %s",
                  token ? "not the one in X-Access-Token" : "missing: send it in X-Access-Token");
}

bool envd_check_running(struct envd_call *call)
{
    autosandbox struct sandbox sandbox = {0};
    struct caller owner;
    struct error err;
    if (!control_find_sandbox(call->control, call->address.sandbox_id, &sandbox, &owner, &err)) {
        call->why = (struct refusal){.error = err};
        return sandbox_failed(call);
    }
    return e2b_state_of(&sandbox) == E2B_RUNNING || refuse_not_running(&call->why, sandbox.state);
}

bool envd_visit(struct envd_call *call, struct visit *out)
{
    return control_visit(call->control, &call->owner, call->address.sandbox_id, out, call->wait,
                         &call->why) ||
           sandbox_failed(call);
}

bool envd_visit_stream(struct envd_call *call, struct visit *out)
{
    return control_visit_stream(call->control, &call->owner, call->address.sandbox_id, out,
                                call->wait, &call->why) ||
           sandbox_failed(call);
}

struct file_place envd_place(const struct envd_call *call, const struct visit *visit,
                             const char *path)
{
    /* Clients expect a daemon that runs as root, and the token lets them be root in any case. */
    struct file_place place = visit_place(visit, path, call->user);
    place.privileged = true;
    return place;
}

bool envd_blame_client(struct envd_call *call)
{
    struct error *err = &call->why.error;
    if (err->kind == ERR_PROTOCOL || err->kind == ERR_SYSTEM)
        err->kind = ERR_INVALID;
    return false;
}

bool envd_sandbox_gone(const struct envd_call *call)
{
    return text_equal(call->why.reason, REASON_NOT_RUNNING);
}

struct envd_failure envd_failure_of(const struct envd_call *call)
{
    static const struct envd_failure by_kind[ERR_KIND_COUNT] = {
        [ERR_INVALID] = {400, "invalid_argument"},
        [ERR_NOT_FOUND] = {404, "not_found"},
        [ERR_CONFLICT] = {409, "already_exists"},
        [ERR_DENIED] = {403, "permission_denied"},
        [ERR_LIMIT] = {429, "resource_exhausted"},
        [ERR_CAPACITY] = {503, "unavailable"},
        /* As resource_exhausted, clients would call it a rate limit and ask for a retry. */
        [ERR_NO_SPACE] = {507, "internal"},
        [ERR_PRECONDITION] = {400, "failed_precondition"},
        [ERR_TIMEOUT] = {504, "deadline_exceeded"},
        [ERR_CANCELED] = {503, "unavailable"},
        [ERR_CLOSED] = {503, "unavailable"},
        [ERR_PROTOCOL] = {500, "internal"},
        [ERR_UNSUPPORTED] = {501, "unimplemented"},
        [ERR_UNAVAILABLE] = {503, "unavailable"},
    };
    const struct error *err = &call->why.error;
    if (text_equal(call->why.reason, REASON_BAD_TOKEN) ||
        (err->kind == ERR_INVALID && err->sys == EUSERS))
        return (struct envd_failure){401, "unauthenticated"};
    if (by_kind[err->kind].status)
        return by_kind[err->kind];
    log_error("serve %s: %s", call->address.sandbox_id, err->text);
    return (struct envd_failure){500, "internal"};
}

void envd_respond_plainly(struct envd_call *call, int status, const char *message)
{
    respond_json(call->exchange, status, json_pack("{si ss}", "code", status, "message", message));
}

void envd_respond_with_failure(struct envd_call *call)
{
    /* Clients look for these words. They hold for a paused one too, as /health needs no token. */
    if (envd_sandbox_gone(call))
        port_refuse(call->exchange, &call->address, 502,
                    "The sandbox was not found: it is unknown, killed or paused");
    else
        envd_respond_plainly(call, envd_failure_of(call).status, call->why.error.text);
}
