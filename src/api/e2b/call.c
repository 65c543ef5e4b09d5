#include "api/e2b/call.h"

#include "api/e2b/errors.h"
#include "api/e2b/objects.h"
#include "api/respond.h"
#include "base/log.h"
#include "base/text.h"

#define RETRY_AFTER_SECONDS "1"

enum {
    BODY_MAX_SIZE = 2 * MIB
};

bool e2b_read_json(struct e2b_call *call, json_t **out)
{
    struct problem *problem = &call->problem;
    struct error *err = &problem->why.error;
    autowipe struct buf body = {0};
    if (!exchange_read_body(call->exchange, BODY_MAX_SIZE, &body, err)) {
        problem->status = status_of_unread_body(err->kind);
        return false;
    }
    if (json_parse(body.size ? buf_slice(&body) : text_slice("{}"), out, err))
        return json_is_object(*out) ||
               reject(problem, STATUS_BAD_REQUEST, "the body must be a JSON object");
    /* The parser's own words quote the body, which may hold a credential. */
    err->text[strcspn(err->text, ":")] = '\0';
    return false;
}

struct wait e2b_wait(const struct e2b_call *call)
{
    return exchange_wait(call->exchange);
}

struct submission e2b_submission(const struct e2b_call *call)
{
    return (struct submission){.patience = e2b_wait(call)};
}

bool e2b_succeeded(struct e2b_call *call, const struct operation *operation)
{
    if (!operation_finished(operation))
        return reject(&call->problem, STATUS_UNAVAILABLE,
                      "the server is stopping, and will complete the request when it is back");
    call->problem.why = operation->refusal;
    if (operation->state == OPERATION_CANCELED)
        return reject(&call->problem, STATUS_NOT_FOUND, "the sandbox was killed meanwhile");
    return operation->state == OPERATION_SUCCEEDED;
}

bool e2b_load_sandbox(struct e2b_call *call, struct sandbox *out)
{
    struct error *err = &call->problem.why.error;
    if (!control_get_sandbox(call->control, &call->caller, call->sandbox_id, out, err)) {
        if (err->kind != ERR_NOT_FOUND)
            return false;
    } else if (e2b_state_of(out) != E2B_GONE) {
        return true;
    }
    char id[ID_SIZE];
    id_compact(call->sandbox_id, id);
    return fail(err, ERR_NOT_FOUND, "sandbox %s was not found", id);
}

const char *e2b_query(const struct e2b_call *call, const char *key)
{
    const char *value = url_query(&call->exchange->url, key);
    return value && value[0] ? value : NULL;
}

bool e2b_query_number(struct e2b_call *call, const char *key, int64_t max, int64_t *out)
{
    const char *text = e2b_query(call, key);
    uint64_t number = (uint64_t)*out;
    if (text && !text_to_number(text, (uint64_t)max, &number))
        return reject(&call->problem, STATUS_BAD_REQUEST, "%s must be an integer from 0 to %lld",
                      key, (long long)max);
    *out = (int64_t)number;
    return true;
}

bool e2b_respond(struct e2b_call *call, int status, json_t *body)
{
    guard_note_result(&call->guard, body);
    respond_json(call->exchange, status, body);
    return true;
}

int e2b_status_of(const struct problem *problem)
{
    const struct refusal *why = &problem->why;
    bool killed = text_equal(why->reason, REASON_NOT_RUNNING) && why->state == SANDBOX_DELETING;
    if (killed || text_equal(why->reason, REASON_NO_RELEASE))
        return STATUS_NOT_FOUND;
    int status = problem_verdict(problem).status;
    if (status == STATUS_BAD_SHAPE)
        return STATUS_BAD_REQUEST;
    return status == STATUS_PRECONDITION_FAILED ? STATUS_CONFLICT : status;
}

/* Clients repeat any request, a POST too, that gets a 429 or a 503, unless told not to. */
static void advise_retry(struct e2b_call *call)
{
    if (call->accepted || !problem_verdict(&call->problem).retryable)
        exchange_add_header(call->exchange, "Should-Retry", "false");
    else
        exchange_add_header(call->exchange, "Retry-After", RETRY_AFTER_SECONDS);
}

void e2b_respond_with_problem(struct e2b_call *call)
{
    int status = e2b_status_of(&call->problem);
    if (status == STATUS_INTERNAL)
        log_error("a request to E2B's API: %s", call->problem.why.error.text);
    else if (status == STATUS_TOO_MANY || status == STATUS_UNAVAILABLE)
        advise_retry(call);
    e2b_respond(call, status, e2b_render_error(status, &call->problem.why));
}
