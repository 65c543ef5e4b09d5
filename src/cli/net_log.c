/* What the CLI makes of a sandbox's decision log. */
#include "base/text.h"
#include "cli/cli.h"
#include "cli/destination.h"
#include "cli/net.h"
#include "cli/output.h"
#include "cli/sandboxes.h"

#include <stdio.h>

enum {
    REFUSALS_TOLD = 8,
    POLL_PAUSE_MS = 50,
    SUGGESTION_WAIT_MS = 10 * 1000, /* `run` has yet to delete its sandbox */
};

static void print_entry(const json_t *entry)
{
    const char *host = json_text_at(entry, "host");
    json_auto_t *place =
        json_pack("{ss s[O*]}", "domain", host ? host : reply_text(entry, "address"), "ports",
                  json_object_get(entry, "port"));
    autonames struct names texts = {0};
    destination_format(&texts, place);
    const char *method = reply_text(entry, "method");
    const char *credential = reply_text(entry, "credential_rule");
    autofree char *line = must_format(
        "%s  %-5s  %-5s  %s%s%s%.300s  (%s%s%s)", reply_text(entry, "time"),
        reply_text(entry, "verdict"), reply_text(entry, "protocol"), method, *method ? " " : "",
        texts.name[0], reply_text(entry, "path"), reply_text(entry, "reason"),
        *credential ? "; credential rule " : "", credential);
    output_line(line);
}

struct log_options {
    bool follow, json, refused_only;
};

/* Returns the last one's seq, or `after` if there are none. */
static json_int_t print_entries(const json_t *entries, json_int_t after,
                                const struct log_options *options)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        after = json_integer_value(json_object_get(entry, "seq"));
        if (options->refused_only && text_equal(reply_text(entry, "verdict"), "allow"))
            continue;
        if (options->json) {
            json_dumpf(entry, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
            putchar('\n');
        } else {
            print_entry(entry);
        }
    }
    return after;
}

static bool print_log(struct net_target *target, const struct log_options *options,
                      struct error *err)
{
    for (json_int_t after = 0;;) {
        autofree char *suffix =
            must_format("/network-log?limit=1000&after=%" JSON_INTEGER_FORMAT, after);
        autofree char *path = sandbox_path(reply_text(target->sandbox, "id"), suffix);
        json_auto_t *page = NULL;
        if (!client_call(&target->client, &(struct call){"GET", path, .patient = options->follow},
                         &page, err))
            return options->follow && err->kind == ERR_NOT_FOUND;
        after = print_entries(json_object_get(page, "data"), after, options);
        bool more = json_text_at(page, "next_cursor");
        if (fflush(stdout) != 0 || (!more && !options->follow))
            return true;
        if (!more && !wait_sleep(POLL_PAUSE_MS, wait_until_canceled(-1), err))
            return false;
    }
}

int net_log_main(int argc, char **argv)
{
    autotarget struct net_target target = {0};
    struct log_options log = {0};
    const struct cli_option options[] = {
        {"follow", 'f', NULL, "go on until the sandbox is deleted", .flag = &log.follow},
        {"refused", 0, NULL, "leave out what was allowed", .flag = &log.refused_only},
        {"json", 0, NULL, "print one JSON object on each line", .flag = &log.json},
        STATE_OPTION(&target.state),
    };
    const struct cli_syntax syntax = {
        .command = "net log",
        .operands = "SANDBOX",
        .about = "Show each lookup, connection and request of a sandbox, with the rule that\n"
                 "allowed or refused it. The log is bounded, so old entries go.",
        .examples = "airlock net log -f dev",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    int status = 0;
    struct error err = {0};
    if (!net_target_open(&target, &syntax, 1, argc, argv, &status))
        return status;
    return print_log(&target, &log, &err) ? 0 : cli_fail(&err);
}

static bool get_suggestion(struct client *client, const char *sandbox_id, bool include_refused,
                           json_t **out, struct error *err)
{
    autofree char *path =
        sandbox_path(sandbox_id, include_refused ? "/network-policy/suggestion?include_refused=true"
                                                 : "/network-policy/suggestion");
    return client_call(client, &(struct call){"GET", path, .timeout_ms = SUGGESTION_WAIT_MS}, out,
                       err);
}

/* Names each of the first few, and adds those that a rule could allow to `allowable`. */
static void tell_refusals(const json_t *refused, struct names *allowable)
{
    size_t count = json_array_size(refused);
    for (size_t i = 0; i < MIN_OF(count, REFUSALS_TOLD); i++) {
        const json_t *report = json_array_get(refused, i);
        autonames struct names texts = {0};
        destination_format(&texts, json_object_get(report, "destination"));
        cli_say("the sandbox was refused %s (%s)", texts.name[0], reply_text(report, "reason"));
        if (json_is_true(json_object_get(report, "allowable")) &&
            !names_have(allowable, texts.name[0]))
            names_add(allowable, texts.name[0]);
    }
    if (count > REFUSALS_TOLD)
        cli_say("and %zu more", count - REFUSALS_TOLD);
}

void net_explain_refusals(struct client *client, const char *sandbox_id)
{
    json_auto_t *suggestion = NULL;
    autonames struct names allowable = {0};
    autobuf struct buf options = {0};
    struct error ignored;
    if (!get_suggestion(client, sandbox_id, false, &suggestion, &ignored))
        return;
    tell_refusals(json_object_get(suggestion, "refused"), &allowable);
    for (size_t i = 0; i < allowable.count; i++)
        buf_printf(&options, allowable.name[i][0] == '[' ? " --allow '%s'" : " --allow %s",
                   allowable.name[i]);
    if (allowable.count)
        cli_say("if you trust %s, add:%s", allowable.count > 1 ? "them" : "it", buf_text(&options));
}

int net_suggest_main(int argc, char **argv)
{
    autotarget struct net_target target = {0};
    bool include_refused = false, json = false;
    const struct cli_option options[] = {
        {"include-refused", 0, NULL, "also allow what it tried in vain", .flag = &include_refused},
        {"json", 0, NULL, "print {policy, refused, truncated}", .flag = &json},
        STATE_OPTION(&target.state),
    };
    const struct cli_syntax syntax = {
        .command = "net suggest",
        .operands = "SANDBOX",
        .about = "Print a policy that allows just the hosts and ports that a sandbox has reached.\n"
                 "What it was refused is listed on stderr.",
        .examples = "airlock net suggest dev > policy.json\n"
                    "airlock run --policy policy.json -- make test",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
    };
    int status = 0;
    if (!net_target_open(&target, &syntax, 1, argc, argv, &status))
        return status;
    json_auto_t *suggestion = NULL;
    struct error err = {0};
    if (!get_suggestion(&target.client, reply_text(target.sandbox, "id"), include_refused,
                        &suggestion, &err))
        return cli_fail(&err);
    output_json(json ? suggestion : json_object_get(suggestion, "policy"));
    if (json)
        return 0;
    autonames struct names allowable = {0};
    fflush(stdout);
    tell_refusals(json_object_get(suggestion, "refused"), &allowable);
    if (allowable.count)
        cli_say("the policy leaves out what was refused; --include-refused adds it");
    if (json_is_true(json_object_get(suggestion, "truncated")))
        cli_say("the log has more hosts than a policy can hold, so some are missing");
    return 0;
}
