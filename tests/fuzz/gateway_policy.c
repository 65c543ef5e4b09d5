/*
 * A line of JSON, then lines with an authority and a path. A policy that parses has a canonical
 * form that is stable, and any request can be judged under it.
 */
#include "fuzz.h"

#include "base/text.h"
#include "gateway/policy.h"

static void check_request(const struct policy *policy, const char *authority, const char *path)
{
    struct host host;
    uint16_t port = 0;
    if (!host_parse_authority(text_slice(authority), &host, &port))
        return;
    struct target target = {.has_address = true, .address = host.address, .port = port};
    if (host.is_address)
        address_blocked(&host.address);
    else
        text_copy(target.name, HOST_SIZE, host.text);
    for (target.carrier = CARRIER_OPAQUE; target.carrier <= CARRIER_HTTP; target.carrier++) {
        struct judgement verdict = policy_judge_request(policy, &target, "GET", path);
        policy_judge_resolved(policy, &target, &host.address);
        if (verdict.allowed && (!policy_keeps(policy, policy, &target) ||
                                (verdict.by_name && port &&
                                 (!policy_names_port(policy, port) ||
                                  !policy_judge_name(policy, target.name).allowed))))
            abort();
    }
    const struct binding *bindings[POLICY_MAX_BINDINGS];
    if (policy_match_credentials(policy, host.text, port, "GET", path, bindings) &&
        (!path_is_plain(path) || !policy_has_credentials(policy, host.text)))
        abort();
    if (path_surely_under(path, "/a/b") && !path_possibly_under(path, "/a/b"))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup((const char *)data, size);
    char *rest = text;
    json_auto_t *json = NULL;
    autopolicy struct policy policy = {0};
    struct policy_fault fault;
    struct error err = {0};
    if (!json_parse(text_slice(strsep(&rest, "\n")), &json, &err))
        return 0;
    if (!policy_parse(json, &policy, &fault, &err)) {
        if (err.kind != ERR_INVALID || !utf8_valid(text_slice(fault.field)))
            abort();
        return 0;
    }
    autopolicy struct policy again = {0};
    if (!policy_merge(policy.json, json, &again, NULL, &err) ||
        !json_equal(again.json, policy.json))
        abort();
    while (rest) {
        const char *authority = strsep(&rest, " ");
        check_request(&policy, authority, rest ? strsep(&rest, "\n") : "/");
    }
    return 0;
}
