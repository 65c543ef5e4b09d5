/* Destinations and policy files. What is taken must make a valid policy, and print as it parses. */
#include "fuzz.h"

#include "cli/destination.h"
#include "cli/policy_options.h"
#include "gateway/policy.h"

static void try_destination(const char *text)
{
    struct destination first, second;
    struct error err;
    if (!destination_parse(text, &first, &err) || !first.kind)
        return;
    json_auto_t *rule = destination_rule(&first, false);
    json_auto_t *whole = json_pack("{ss s{ss s[O]}}", "tls_interception", "on", "egress",
                                   "default_action", "deny", "allow", rule);
    autopolicy struct policy policy = {0};
    autonames struct names printed = {0};
    destination_format(&printed, rule);
    if (!policy_parse(whole, &policy, NULL, &err))
        abort();
    /* An address with a path that is a number prints like a range. */
    if (first.path[0] && first.kind[0] == 'i')
        return;
    if (!destination_parse(printed.name[0], &second, &err))
        abort();
    json_auto_t *again = destination_rule(&second, false);
    if (!json_equal(rule, again))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup(size ? (const char *)data : "", size);
    const char *argument = text;
    json_auto_t *from_file = NULL, *with_secret = NULL, *amended = NULL;
    struct error err;
    try_destination(text);
    IGNORE(policy_file_parse((struct slice){data, size}, &from_file, &err));
    IGNORE(policy_options_build(&(struct policy_options){.secrets = {&argument, 1}}, &with_secret,
                                &err));
    IGNORE(policy_options_amend(
        &(struct policy_options){.allow = {&argument, 1}, .deny = {&argument, 1}}, with_secret,
        &amended, &err));
    return 0;
}
