/* The routes of a sandbox's network policy, and of the profiles that add to one. */
#include "api/native/page.h"
#include "base/text.h"
#include "control/suggestion.h"
#include "gateway/decisions.h"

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
    bool include_refused = false;
    if (!call_query_flag(call, "include_refused", &include_refused))
        return false;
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
