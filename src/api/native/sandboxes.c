/* The routes of sandboxes. */
#include "api/native/idle_policy.h"
#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/native/requests.h"
#include "api/native/state_requests.h"
#include "base/text.h"

enum {
    CREATE_INLINE_MS = 1000,
    DELETES_MAX = 1000, /* by one request */
};

bool create_sandbox(struct call *call)
{
    json_auto_t *body = NULL;
    struct sandbox_request request;
    struct idle_policy idle_policy;
    if (!call_read_json(call, &body) || !parse_create(body, &request, &idle_policy, &call->problem))
        return false;
    struct submission submission = call_submission(call, describe_create(&request));
    if (!call->shows_end)
        submission.patience = call_patience(call, CREATE_INLINE_MS);
    call->shows_end = true;
    struct operation operation;
    return control_create(call->control, &call->caller, &request, &submission, &operation,
                          &call->problem.why) &&
           respond_accepted(call, &operation);
}

static bool submit_verb(struct call *call, enum verb verb)
{
    const struct submission submission = call_submission(call, NULL);
    struct operation operation;
    return control_change(call->control, &call->caller, call->sandbox_id, verb, &submission,
                          &operation, &call->problem.why) &&
           respond_accepted(call, &operation);
}

bool delete_sandbox(struct call *call)
{
    return submit_verb(call, VERB_DELETE);
}

/* For a route whose action is a verb's name. */
bool change_sandbox(struct call *call)
{
    enum verb verb = 0;
    while (!text_equal(verb_names[verb], call->route->action))
        verb++;
    return submit_verb(call, verb);
}

/* A new array of the tags in If-Match; NULL if any policy will do. A weak tag never fits. */
static json_t *expected_tags(const struct call *call)
{
    const char *first = exchange_header(call->exchange, "If-Match");
    if (!first || text_equal(first, "*"))
        return NULL;
    json_t *tags = json_array();
    struct http_items items = {.headers = &call->exchange->head->headers, .name = "If-Match"};
    struct slice tag;
    while (http_next_item(&items, &tag)) {
        if (tag.size >= 2 && tag.data[0] == '"' && tag.data[tag.size - 1] == '"')
            tag = (struct slice){tag.data + 1, tag.size - 2};
        json_array_append_new(tags, json_repaired_string(tag));
    }
    return tags;
}

bool update_sandbox(struct call *call)
{
    json_auto_t *body = NULL;
    struct sandbox_update update;
    struct idle_policy idle_policy;
    if (!call_read_json(call, &body) || !parse_update(body, &update, &idle_policy, &call->problem))
        return false;
    json_auto_t *tags = expected_tags(call);
    update.expected_tags = tags;
    const struct submission submission = call_submission(call, describe_update(&update));
    struct operation operation;
    return control_update(call->control, &call->caller, call->sandbox_id, &update, &submission,
                          &operation, &call->problem.why) &&
           respond_accepted(call, &operation);
}

bool set_timeout(struct call *call)
{
    json_auto_t *body = NULL;
    int64_t timeout_ms = 0;
    if (!call_read_json(call, &body) || !parse_timeout(body, &timeout_ms, &call->problem))
        return false;
    json_auto_t *described = json_pack("[I]", (json_int_t)timeout_ms);
    const struct request_key key = call_key(call, described);
    autosandbox struct sandbox sandbox = {0};
    if (!control_set_timeout(call->control, &call->caller, call->sandbox_id, timeout_ms, &key,
                             &sandbox, &call->problem.why))
        return false;
    json_t *answer = json_pack("{ss}", "sandbox_id", sandbox.id);
    render_idle_timeout(answer, &sandbox);
    json_object_del(answer, "idle_action");
    return call_respond(call, STATUS_OK, answer);
}

bool get_sandbox(struct call *call)
{
    autosandbox struct sandbox sandbox = {0};
    return control_get_sandbox(call->control, &call->caller, call->sandbox_id, &sandbox,
                               &call->problem.why.error) &&
           call_respond(call, STATUS_OK,
                        render_sandbox(&sandbox, call->native->settings->in_cluster));
}

struct sandbox_listing {
    struct page *page;
    bool in_cluster;
};

static bool add_sandbox(void *context, const struct sandbox *sandbox)
{
    const struct sandbox_listing *listing = context;
    return page_add(listing->page, sandbox->id, render_sandbox(sandbox, listing->in_cluster));
}

#define autofilter __attribute__((cleanup(filter_free)))

static void filter_free(struct sandbox_filter *filter)
{
    names_free(&filter->labels);
}

bool list_sandboxes(struct call *call)
{
    autopage struct page page = {0};
    if (!page_open(call, "sandboxes", &page))
        return false;
    autofilter struct sandbox_filter filter = {.before_id = page.after[0] ? page.after : NULL,
                                               .limit = page.limit + 1};
    struct sandbox_listing listing = {&page, call->native->settings->in_cluster};
    return parse_filter(&call->exchange->url, &filter, &call->problem) &&
           control_list_sandboxes(call->control, &call->caller, &filter, add_sandbox, &listing,
                                  &call->problem.why.error) &&
           page_respond(call, &page);
}

static void add_accepted(void *list, const struct operation *operation)
{
    json_array_append_new(list, render_accepted(operation, NULL));
}

/* A misspelt filter would widen the delete. */
static bool check_delete_filters(struct call *call)
{
    static const char *const known[] = {"label", "state", "template", "parent_id"};
    const struct url *url = &call->exchange->url;
    for (size_t i = 0; i < url->parameter_count; i++) {
        size_t at = 0;
        while (at < COUNT_OF(known) && !text_equal(url->parameter[i].key, known[at]))
            at++;
        if (at == COUNT_OF(known))
            return reject(
                &call->problem, STATUS_BAD_REQUEST,
                "a delete of many sandboxes takes only label, state, template and parent_id");
    }
    return url_query(url, "label") ||
           reject_field(&call->problem, STATUS_BAD_REQUEST, "label",
                        "a delete of many sandboxes needs a label, as in ?label=run=42");
}

bool delete_sandboxes(struct call *call)
{
    autofilter struct sandbox_filter filter = {.limit = DELETES_MAX};
    json_auto_t *accepted = json_array();
    bool more = false;
    return check_delete_filters(call) &&
           parse_filter(&call->exchange->url, &filter, &call->problem) &&
           control_delete_matching(call->control, &call->caller, &filter, add_accepted, accepted,
                                   &more, &call->problem.why) &&
           call_respond(call, STATUS_ACCEPTED,
                        json_pack("{sO sb}", "data", accepted, "more", more));
}
