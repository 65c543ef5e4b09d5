/* New sandboxes: from a template or a snapshot, and as forks. */
#include "api/e2b/errors.h"
#include "api/e2b/network.h"
#include "api/e2b/objects.h"
#include "api/e2b/origin.h"
#include "base/text.h"
#include "control/checkpoints.h"

enum {
    KEY_MAX_SIZE = 255,
    FORK_COUNT_MAX = 20,
};

static bool read_key(struct e2b_call *call, const json_t *body, struct request_key *out)
{
    const char *key = exchange_header(call->exchange, "Idempotency-Key");
    if (!key)
        return true;
    if (!key[0] || strlen(key) > KEY_MAX_SIZE)
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "an Idempotency-Key has 1 to %d characters", KEY_MAX_SIZE);
    autofree char *scoped = must_format("e2b create\n%s", key);
    autofree char *canonical = json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS);
    /* With the key, which is not stored, so that credentials in the body cannot be guessed at. */
    autofree char *asked = must_format("%s\n%s", key, canonical ? canonical : "");
    digest_bytes(out->key, text_slice(scoped));
    digest_bytes(out->request, text_slice(asked));
    return true;
}

/* The client has no id by which to clear away the record of a create that failed. */
static void clear_away(struct e2b_call *call, const struct operation *create)
{
    const struct submission at_once = {.patience = wait_for(0)};
    struct operation delete;
    IGNORE(control_change(call->control, &call->caller, create->sandbox_id, VERB_DELETE, &at_once,
                          &delete, &(struct refusal){0}));
}

static bool explain_missing(struct e2b_call *call, const char *template_id)
{
    struct refusal *why = &call->problem.why;
    return why->error.kind == ERR_NOT_FOUND && !call->problem.status &&
           (text_starts(why->error.text, "there is no template") ||
            text_equal(why->error.text, "no such snapshot")) &&
           fail(&why->error, ERR_NOT_FOUND, "template '%s' not found on this server", template_id);
}

/* Not from its record, so that a replay is the first answer even if the sandbox has gone since. */
static bool respond_created(struct e2b_call *call, const struct sandbox_request *request,
                            const struct operation *create)
{
    struct sandbox made = {.ingress = request->ingress};
    text_copy(made.id, ID_SIZE, create->sandbox_id);
    text_copy(made.checkpoint_id, ID_SIZE, create->checkpoint_id);
    text_copy(made.template_reference, TEMPLATE_REFERENCE_SIZE, request->template_reference);
    return e2b_respond(call, STATUS_CREATED, e2b_render_access(call->settings, &made));
}

static bool create(struct e2b_call *call, int64_t default_timeout_ms)
{
    json_auto_t *body = NULL;
    json_auto_t *policy = NULL;
    struct e2b_creation creation;
    struct submission submission = e2b_submission(call);
    char reference[TEMPLATE_REFERENCE_SIZE];
    if (!e2b_read_json(call, &body) ||
        !e2b_parse_create(body, default_timeout_ms, &creation, &call->problem) ||
        !read_key(call, body, &submission.key) ||
        !e2b_resolve(call, creation.template_id, reference) ||
        !e2b_policy_for_create(call, body, &policy))
        return false;
    json_auto_t *ingress = ingress_to_json(&creation.ingress);
    struct sandbox_request *request = &creation.request;
    request->template_reference = reference;
    request->idle_policy = &creation.idle_policy;
    request->ingress = ingress;
    request->network_policy = policy;

    struct operation operation = {0};
    if (!control_create(call->control, &call->caller, request, &submission, &operation,
                        &call->problem.why))
        return explain_missing(call, creation.template_id);
    /* With a key, asking again finds an unfinished create, but also only repeats a failure. */
    call->accepted =
        submission.key.key[0] ? operation_finished(&operation) : !operation_finished(&operation);
    if (e2b_succeeded(call, &operation))
        return respond_created(call, request, &operation);
    if (operation.state == OPERATION_FAILED)
        clear_away(call, &operation);
    return explain_missing(call, creation.template_id);
}

static bool create_v1(struct e2b_call *call)
{
    return create(call, E2B_V1_TIMEOUT_MS);
}

static bool create_v2(struct e2b_call *call)
{
    return create(call, E2B_TIMEOUT_MS);
}

/* A fork is whole or nothing, so a failure is that of every child. */
static json_t *render_child(struct e2b_call *call, const char *id)
{
    autosandbox struct sandbox child = {0};
    struct problem problem = call->problem;
    if (!problem.why.error.kind &&
        control_get_sandbox(call->control, &call->caller, id, &child, &problem.why.error))
        return json_pack("{so}", "sandbox", e2b_render_access(call->settings, &child));
    return json_pack("{so}", "error", e2b_render_error(e2b_status_of(&problem), &problem.why));
}

static bool parse_fork(const json_t *body, struct fork_request *out, struct problem *problem)
{
    *out = (struct fork_request){.count = 1, .run_ms = E2B_TIMEOUT_MS};
    if (!field_amount(body, "count", &out->count, problem) ||
        !e2b_parse_seconds(body, "timeout", &out->run_ms, problem))
        return false;
    if (out->count > FORK_COUNT_MAX)
        return reject(problem, STATUS_BAD_REQUEST, "count must be from 1 to %d", FORK_COUNT_MAX);
    return out->run_ms || reject(problem, STATUS_BAD_REQUEST, "timeout must be at least 1");
}

static bool fork_sandbox(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    autosandbox struct sandbox source = {0};
    autonames struct names children = {0};
    const struct submission submission = e2b_submission(call);
    struct fork_request request;
    struct operation operation;
    if (!e2b_read_json(call, &body) || !parse_fork(body, &request, &call->problem) ||
        !e2b_load_sandbox(call, &source) ||
        !control_fork(call->control, &call->caller, source.id, &request, &submission, &operation,
                      &call->problem.why))
        return false;
    call->accepted = true;
    if (!control_list_children(call->control, &operation, &children, &call->problem.why.error) ||
        (!e2b_succeeded(call, &operation) && (!operation_finished(&operation) || !children.count)))
        return false;
    json_t *results = json_array();
    for (size_t i = 0; i < children.count; i++)
        json_array_append_new(results, render_child(call, children.name[i]));
    return e2b_respond(call, STATUS_CREATED, results);
}

const struct e2b_route e2b_create_routes[] = {
    {"POST", "/sandboxes", create_v1},
    {"POST", "/v2/sandboxes", create_v2},
    {"POST", "/sandboxes/{sandbox}/fork", fork_sandbox},
    {0},
};
