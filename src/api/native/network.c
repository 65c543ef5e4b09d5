/* The routes of a sandbox's network policy, and of the profiles that add to one. */
#include "api/native/page.h"
#include "api/native/state_requests.h"
#include "base/text.h"
#include "control/suggestion.h"
#include "gateway/decisions.h"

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

bool get_network_policy(struct call *call)
{
    autosandbox struct sandbox sandbox = {0};
    char tag[DIGEST_SIZE];
    if (!control_get_sandbox(call->control, &call->caller, call->sandbox_id, &sandbox,
                             &call->problem.why.error))
        return false;
    sandbox_policy_tag(&sandbox, tag);
    autofree char *quoted = must_format("\"%s\"", tag);
    exchange_add_header(call->exchange, "ETag", quoted);
    return call_respond(call, STATUS_OK, sandbox_policy(&sandbox));
}

bool get_policy_suggestion(struct call *call)
{
    const char *flag = url_query(&call->exchange->url, "include_refused");
    bool include_refused = flag && text_equal(flag, "true");
    if (flag && !include_refused && !text_equal(flag, "false"))
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "include_refused",
                            "include_refused must be true or false");
    struct refusal *why = &call->problem.why;
    autosandbox struct sandbox sandbox = {0};
    autodecisions struct decision_reader reader = {0};
    json_auto_t *decisions = NULL;
    if (!control_get_sandbox(call->control, &call->caller, call->sandbox_id, &sandbox,
                             &why->error) ||
        !control_open_decisions(call->control, &call->caller, call->sandbox_id, false, &reader,
                                why) ||
        !decision_reader_next(&reader, DECISIONS_MAX_ENTRIES, &decisions, wait_for(0), &why->error))
        return false;
    json_auto_t *current = sandbox_policy(&sandbox);
    json_t *suggestion = NULL;
    return suggest_policy(current, decisions, include_refused, &suggestion, &why->error) &&
           call_respond(call, STATUS_OK, suggestion);
}

bool list_egress_profiles(struct call *call)
{
    autopage struct page page = {0};
    if (!page_open(call, "egress-profiles", &page))
        return false;
    bool begun = !page.after[0];
    const char *name = NULL;
    json_t *policy = NULL;
    json_object_foreach (control_egress_profiles(call->control), name, policy) {
        if (begun && !page_add(&page, name, json_pack("{ss sO}", "name", name, "policy", policy)))
            break;
        begun |= text_equal(name, page.after);
    }
    return page_respond(call, &page);
}
