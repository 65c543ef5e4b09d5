/* The routes of credential references. No answer holds a value, or any part of a request's body. */
#include "api/native/network_requests.h"
#include "api/native/page.h"
#include "api/render.h"
#include "base/text.h"

static json_t *render_secret(const struct stored_secret *secret)
{
    return json_pack("{ss ss ss? sO sI so so}", "credential_reference_id", secret->id, "provider",
                     "local", "name", secret->name[0] ? secret->name : NULL, "hosts", secret->hosts,
                     "version", (json_int_t)secret->version, "created_at",
                     render_time(secret->created_at), "updated_at",
                     render_time(secret->updated_at));
}

bool create_secret(struct call *call)
{
    json_auto_t *body = NULL;
    struct secret_request request;
    autostored struct stored_secret secret = {0};
    return call_read_confidential_json(call, 0, &body) &&
           parse_new_secret(body, &request, &call->problem) &&
           control_create_secret(call->control, &call->caller, &request, &secret,
                                 &call->problem.why) &&
           call_respond(call, STATUS_CREATED, render_secret(&secret));
}

bool rotate_secret(struct call *call)
{
    json_auto_t *body = NULL;
    struct secret_request request;
    autostored struct stored_secret secret = {0};
    return call_read_confidential_json(call, 0, &body) &&
           parse_rotation(body, &request, &call->problem) &&
           control_rotate_secret(call->control, &call->caller, call->secret_reference, &request,
                                 &secret, call_wait(call), &call->problem.why) &&
           call_respond(call, STATUS_OK, render_secret(&secret));
}

bool get_secret(struct call *call)
{
    autostored struct stored_secret secret = {0};
    return control_get_secret(call->control, &call->caller, call->secret_reference, &secret,
                              &call->problem.why.error) &&
           call_respond(call, STATUS_OK, render_secret(&secret));
}

bool delete_secret(struct call *call)
{
    return control_delete_secret(call->control, &call->caller, call->secret_reference,
                                 &call->problem.why) &&
           call_respond_with_nothing(call);
}

static bool add_secret(void *page, const struct stored_secret *secret)
{
    return page_add(page, secret->id, render_secret(secret));
}

bool list_secrets(struct call *call)
{
    autopage struct page page = {0};
    return page_open(call, "secrets", &page) &&
           control_list_secrets(call->control, &call->caller, page.after, page.limit + 1,
                                add_secret, &page, &call->problem.why.error) &&
           page_respond(call, &page);
}
