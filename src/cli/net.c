/* `airlock net`, and those of its subcommands that show and change a policy. */
#include "cli/net.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/destination.h"
#include "cli/group.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "cli/sandboxes.h"

enum {
    AMEND_ATTEMPTS = 64 /* each one that fails means that someone else's succeeded */
};

void net_target_free(struct net_target *target)
{
    arguments_free(&target->operands);
    client_free(&target->client);
    json_decref(target->sandbox);
}

static int complain(const struct cli_syntax *syntax)
{
    autofree char *complaint = must_format("'%s' takes %s", syntax->command, syntax->operands);
    return cli_misused(syntax, complaint);
}

bool net_target_open(struct net_target *target, const struct cli_syntax *syntax,
                     size_t max_operands, int argc, char **argv, int *status)
{
    struct error err = {0};
    if (!cli_parse(syntax, argc, argv, &target->operands, status))
        return false;
    if (target->operands.count > max_operands)
        *status = complain(syntax);
    else if (!endpoint_find(target->state, IF_ABSENT_FAIL, &target->client.endpoint, &err) ||
             !sandboxes_find(&target->client, target->operands.item[0], &target->sandbox, &err))
        *status = cli_fail(&err);
    return *status == 0;
}

static bool amend_once(struct net_target *target, const struct policy_options *options,
                       struct error *err)
{
    const char *id = reply_text(target->sandbox, "id");
    autofree char *path = sandbox_path(id, "/network-policy");
    json_auto_t *current = NULL, *amended = NULL;
    if (!client_get(&target->client, path, &current, err))
        return false;
    autofree char *tag = client_reply_header(&target->client, "ETag");
    bool has_none = json_is_true(json_object_get(target->sandbox, "network_policy_inherited")) &&
                    json_equal(current, json_object_get(target->sandbox, "network_policy"));
    if (!policy_options_amend(options, has_none ? NULL : current, &amended, err) ||
        !sandboxes_set_policy(&target->client, id, amended, tag, err))
        return false;
    const json_t *egress = json_object_get(amended, "egress");
    if (options->deny.count && json_object_get(egress, "precedence") &&
        json_array_size(json_object_get(egress, "allow")))
        cli_say("in this policy the allow rules come first: what they cover is not denied");
    else if (options->deny.count && policy_addresses_outrank_names(amended))
        cli_say("this policy also allows addresses, and those rules come first: a denied name can "
                "still be reached at an allowed address");
    return true;
}

/* The operands after the first join `list`, which belongs to `options`. */
static int amend(struct net_target *target, const struct policy_options *options,
                 struct arguments *list)
{
    list->count = target->operands.count - 1;
    list->item = must_alloc(target->operands.count * sizeof(*list->item));
    memcpy(list->item, target->operands.item + 1, list->count * sizeof(*list->item));
    struct error err = {0};
    for (int attempt = 1; !amend_once(target, options, &err); attempt++)
        if (err.kind != ERR_CONFLICT || attempt == AMEND_ATTEMPTS)
            return cli_fail(&err);
    return 0;
}

static int allow_main(int argc, char **argv)
{
    autotarget struct net_target target = {0};
    autopolicyoptions struct policy_options policy = {0};
    const struct cli_option options[] = {
        SECRET_OPTION(&policy),
        INTERCEPT_OPTIONS(&policy),
        STATE_OPTION(&target.state),
    };
    const struct cli_syntax syntax = {
        .command = "net allow",
        .operands = "SANDBOX HOST[:PORT][/PATH]...",
        .about = "Let a sandbox reach more: names, *.wildcards, URLs, addresses or ranges. A name\n"
                 "without a port means ports 80 and 443. If the sandbox had no policy, this turns\n"
                 "TLS interception on.",
        .examples = "airlock net allow dev example.com '*.example.org'\n"
                    "airlock net allow dev db.example.com:5432\n"
                    "airlock net allow dev --secret GIT_TOKEN@git.example.com/team/repo",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    int status = 0;
    if (!net_target_open(&target, &syntax, SIZE_MAX, argc, argv, &status))
        return status;
    if (target.operands.count == 1 && !policy.secrets.count)
        return complain(&syntax);
    return amend(&target, &policy, &policy.allow);
}

static int deny_main(int argc, char **argv)
{
    autotarget struct net_target target = {0};
    autopolicyoptions struct policy_options policy = {0};
    const struct cli_option options[] = {INTERCEPT_OPTIONS(&policy), STATE_OPTION(&target.state)};
    const struct cli_syntax syntax = {
        .command = "net deny",
        .operands = "SANDBOX HOST[:PORT][/PATH]...",
        .about = "Keep a sandbox from reaching something, and return once its open connections\n"
                 "there are cut. '*' withdraws all that was allowed.",
        .examples = "airlock net deny dev uploads.example.com\n"
                    "airlock net deny dev '*'",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 2,
    };
    int status = 0;
    if (!net_target_open(&target, &syntax, SIZE_MAX, argc, argv, &status))
        return status;
    return amend(&target, &policy, &policy.deny);
}

static int set_main(int argc, char **argv)
{
    autotarget struct net_target target = {0};
    autopolicyoptions struct policy_options policy = {0};
    bool reset = false;
    const struct cli_option options[] = {
        POLICY_OPTIONS(&policy),
        {"default", 0, NULL, "go back to having no policy, which denies all", .flag = &reset},
        STATE_OPTION(&target.state),
    };
    const struct cli_syntax syntax = {
        .command = "net set",
        .operands = "SANDBOX [FILE]",
        .about = "Replace a sandbox's whole policy, and return once the connections that the new\n"
                 "one does not allow are cut. FILE is short for --policy FILE; - is stdin.",
        .examples = "airlock net set dev --policy policy.json\n"
                    "airlock net suggest dev | airlock net set dev -\n"
                    "airlock net set dev --allow example.com",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    int status = 0;
    if (!net_target_open(&target, &syntax, 2, argc, argv, &status))
        return status;
    if (target.operands.count == 2 && policy.file)
        return complain(&syntax);
    if (target.operands.count == 2)
        policy.file = target.operands.item[1];
    json_auto_t *built = NULL;
    struct error err = {0};
    if (!policy_options_build(&policy, &built, &err))
        return cli_fail(&err);
    if (reset == (built != NULL)) {
        cli_say("'net set' needs either a policy, such as --policy FILE, or --default");
        return CLI_EXIT_USAGE;
    }
    const char *id = reply_text(target.sandbox, "id");
    return sandboxes_set_policy(&target.client, id, built, NULL, &err) ? 0 : cli_fail(&err);
}

static void add_rows(struct names *cells, const char *action, const json_t *rule, const char *note)
{
    autonames struct names texts = {0};
    destination_format(&texts, rule);
    for (size_t i = 0; i < texts.count; i++) {
        autofree char *text = must_format("%s%s", texts.name[i], note);
        names_add(cells, action);
        names_add(cells, text);
    }
}

static void append_methods(struct buf *note, const json_t *methods)
{
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *method = json_string_value(json_array_get(methods, i));
        if (method && !text_equal(method, "*"))
            buf_printf(note, "%s%s", i ? ", " : " for ", method);
    }
}

static void add_rules(struct names *cells, const char *action, const json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        autobuf struct buf note = {0};
        append_methods(&note, json_object_get(json_array_get(rules, i), "methods"));
        add_rows(cells, action, json_array_get(rules, i), buf_text(&note));
    }
}

static void add_credential_rule(struct names *cells, const json_t *rule)
{
    const json_t *to = json_object_get(rule, "destination");
    const json_t *bindings = json_object_get(rule, "credential_header_bindings");
    json_auto_t *place =
        json_pack("{ss s[O*] s[O*]}", "domain", reply_text(to, "exact_host"), "ports",
                  json_object_get(to, "port"), "path_prefixes", json_object_get(to, "path_prefix"));
    for (size_t i = 0; i < json_array_size(bindings); i++) {
        const json_t *binding = json_array_get(bindings, i);
        autobuf struct buf note = {0};
        buf_printf(&note, " gets %s in %s", reply_text(binding, "credential_reference_id"),
                   reply_text(binding, "header_name"));
        append_methods(&note, json_object_get(rule, "supported_http_methods"));
        add_rows(cells, "secret", place, buf_text(&note));
    }
}

static void add_header_rule(struct names *cells, const json_t *rule)
{
    const json_t *headers = json_object_get(rule, "headers");
    autobuf struct buf text = {0};
    buf_printf(&text, "%s gets%s", reply_text(rule, "host"),
               json_array_size(headers) ? "" : " none");
    for (size_t i = 0; i < json_array_size(headers); i++)
        buf_printf(&text, "%s %s", i ? "," : "", reply_text(json_array_get(headers, i), "name"));
    names_add(cells, "headers");
    names_add(cells, buf_text(&text));
}

static void print_policy(const json_t *policy)
{
    const json_t *egress = json_object_get(policy, "egress");
    const json_t *credentials = json_object_get(policy, "network_credential_rules");
    autonames struct names cells = {0};
    names_add(&cells, "default");
    names_add(&cells, reply_text(egress, "default_action"));
    if (json_object_get(egress, "precedence")) {
        names_add(&cells, "precedence");
        names_add(&cells, reply_text(egress, "precedence"));
    }
    names_add(&cells, "intercept");
    names_add(&cells, text_equal(reply_text(policy, "tls_interception"), "on") ? "on" : "off");
    add_rules(&cells, "exempt", json_object_get(policy, "tls_interception_exemptions"));
    add_rules(&cells, "deny", json_object_get(egress, "deny"));
    add_rules(&cells, "allow", json_object_get(egress, "allow"));
    for (size_t i = 0; i < json_array_size(credentials); i++)
        add_credential_rule(&cells, json_array_get(credentials, i));
    const json_t *header_rules = json_object_get(policy, "header_rules");
    for (size_t i = 0; i < json_array_size(header_rules); i++)
        add_header_rule(&cells, json_array_get(header_rules, i));
    output_table(&cells, 2);
}

static int show_main(int argc, char **argv)
{
    autotarget struct net_target target = {0};
    bool json = false;
    const struct cli_option options[] = {
        {"json", 0, NULL, "print it as JSON, which --policy takes", .flag = &json},
        STATE_OPTION(&target.state),
    };
    const struct cli_syntax syntax = {
        .command = "net show",
        .operands = "SANDBOX",
        .about = "Show a sandbox's network policy.",
        .examples = "airlock net show dev --json > policy.json",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    int status = 0;
    if (!net_target_open(&target, &syntax, 1, argc, argv, &status))
        return status;
    const json_t *policy = json_object_get(target.sandbox, "network_policy");
    if (json)
        output_json(policy);
    else
        print_policy(policy);
    return 0;
}

int net_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"allow", allow_main, "Let a sandbox reach more"},
        {"deny", deny_main, "Keep a sandbox from reaching something"},
        {"set", set_main, "Replace a sandbox's whole policy"},
        {"show", show_main, "Show a sandbox's policy"},
        {"log", net_log_main, "Show what a sandbox was allowed and refused", "logs"},
        {"suggest", net_suggest_main, "Turn the log into the least policy that fits it"},
    };
    static const struct command_group group = {
        "net", "A sandbox reaches only what its network policy allows: by default, nothing.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
