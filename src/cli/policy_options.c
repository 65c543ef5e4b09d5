#include "cli/policy_options.h"

#include "base/text.h"
#include "cli/destination.h"
#include "cli/encoding.h"
#include "cli/input.h"
#include "control/network.h"
#include "gateway/policy.h"

#define CREDENTIAL_RULES "network_credential_rules"
#define GIT_SUFFIX ".git"
#define UNUSED_LABEL "any-other-name"

enum {
    FILE_MAX_SIZE = 2 * MIB,
};

struct draft {
    json_t *policy;
    bool amends; /* a rule takes the place of its opposite */
    bool needs_interception;
};

void policy_options_free(struct policy_options *options)
{
    arguments_free(&options->allow);
    arguments_free(&options->deny);
    arguments_free(&options->secrets);
}

static bool normalise(const json_t *json, json_t **out, struct error *err)
{
    autopolicy struct policy policy = {0};
    if (!policy_parse(json, &policy, NULL, err))
        return false;
    *out = json_deep_copy(policy.json);
    return true;
}

bool policy_file_parse(struct slice contents, json_t **out, struct error *err)
{
    autobuf struct buf text = {0};
    json_auto_t *json = NULL;
    if (!decode_text(contents, &text, err))
        return false;
    if (!json_parse(buf_slice(&text), &json, err))
        return fail_wrap(err, "a policy is plain JSON, without comments or trailing commas");
    if (!json_is_object(json))
        return fail(err, ERR_INVALID, "a policy is a JSON object");
    const json_t *inner = json_object_get(json, "policy");
    if (!inner)
        inner = json_object_get(json, "network_policy");
    return normalise(json_is_object(inner) && !json_object_get(json, "egress") ? inner : json, out,
                     err);
}

bool policy_file_read(const char *option, const char *path, json_t **out, struct error *err)
{
    autobuf struct buf contents = {0};
    if (!read_file_or_input(path, FILE_MAX_SIZE, &contents, err))
        return fail_wrap(err, "%s", option);
    return policy_file_parse(buf_slice(&contents), out, err) ||
           fail_wrap(err, "%s", text_equal(path, "-") ? "standard input" : path);
}

static json_t *list_in(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

/* A denial of a whole host also withdraws the rules for its ports and paths. */
static void withdraw(json_t *rules, const struct destination *destination, bool denies)
{
    json_auto_t *same = destination_rule(destination, !denies);
    bool whole = denies && !destination->port && !destination->path[0];
    for (size_t i = json_array_size(rules); i > 0; i--) {
        const json_t *rule = json_array_get(rules, i - 1);
        const char *subject = json_text_at(rule, destination->kind);
        if (json_equal(rule, same) ||
            (whole && subject && text_equal(subject, destination->subject)))
            json_array_remove(rules, i - 1);
    }
}

static void add_destination(struct draft *draft, const struct destination *destination, bool denies)
{
    json_t *egress = json_object_get(draft->policy, "egress");
    json_t *opposites = list_in(egress, denies ? "allow" : "deny");
    if (!destination->kind) {
        json_object_set_new(egress, "default_action", json_string(denies ? "deny" : "allow"));
        if (denies && draft->amends)
            json_array_clear(opposites);
        return;
    }
    if (draft->amends)
        withdraw(opposites, destination, denies);
    json_array_append_new(list_in(egress, denies ? "deny" : "allow"),
                          destination_rule(destination, denies));
    draft->needs_interception |= destination->path[0] != '\0';
}

static bool add_destinations(struct draft *draft, const struct arguments *arguments, bool denies,
                             struct error *err)
{
    autonames struct names texts = {0};
    if (!destinations_split(arguments, &texts, err))
        return false;
    for (size_t i = 0; i < texts.count; i++) {
        struct destination destination;
        if (!destination_parse(texts.name[i], &destination, err))
            return false;
        add_destination(draft, &destination, denies);
    }
    return true;
}

static size_t prefix_size(const json_t *credential_rule)
{
    const json_t *destination = json_object_get(credential_rule, "destination");
    return json_string_length(json_object_get(destination, "path_prefix"));
}

static bool has_rule_id(const json_t *rules, const char *id)
{
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (text_equal(json_text_at(json_array_get(rules, i), "rule_id"), id))
            return true;
    return false;
}

static bool has_credential_rule(const json_t *rules, const json_t *rule)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_auto_t *other = json_copy(json_array_get(rules, i));
        json_object_del(other, "rule_id");
        if (json_equal(other, rule))
            return true;
    }
    return false;
}

/* The first match wins, so it goes ahead of the rules that are no narrower. */
static void add_credential_rule(json_t *rules, const char *name,
                                const struct destination *destination, const char *path)
{
    json_t *to = json_pack("{ss si ss*}", "exact_host", destination->subject, "port",
                           destination->port ? destination->port : PORT_HTTPS, "path_prefix",
                           path[0] ? path : NULL);
    json_t *binding = json_pack("{ss ss ss}", "header_name", "Authorization",
                                "credential_reference_id", name, "scheme", "auto");
    json_auto_t *rule = json_pack("{so s[o] s[s]}", "destination", to, "credential_header_bindings",
                                  binding, "supported_http_methods", "*");
    if (has_credential_rule(rules, rule))
        return;
    char id[POLICY_ID_SIZE];
    text_copy(id, sizeof(id), name);
    for (int number = 2; has_rule_id(rules, id); number++)
        text_format(id, sizeof(id), "%s-%d", name, number);
    json_object_set_new(rule, "rule_id", json_string(id));
    size_t at = 0;
    while (at < json_array_size(rules) && prefix_size(json_array_get(rules, at)) > strlen(path))
        at++;
    json_array_insert(rules, at, rule);
}

static bool parse_secret(const char *text, char **name, struct destination *out, struct error *err)
{
    size_t size = strcspn(text, "@");
    *name = must_strndup(text, size);
    /* What was typed is not shown: it may be the value. */
    if (!text[size] || (!secret_name_valid(*name) && !id_valid(*name, "")))
        return fail(err, ERR_INVALID,
                    "--secret takes NAME@HOST[/PATH], where NAME is from 'airlock secret set'");
    if (!destination_parse(text + size + 1, out, err))
        return fail_wrap(err, "--secret");
    if (!out->kind || (!text_equal(out->kind, "domain") && !text_equal(out->kind, "ip")))
        return fail(err, ERR_INVALID, "--secret takes one exact host, not a wildcard or a range");
    return !out->scheme_port || out->scheme_port == PORT_HTTPS ||
           fail(err, ERR_INVALID, "--secret: a secret is only ever sent over HTTPS");
}

static bool add_secret(struct draft *draft, const char *text, struct error *err)
{
    autofree char *name = NULL;
    struct destination destination;
    if (!parse_secret(text, &name, &destination, err))
        return false;
    json_t *rules = list_in(draft->policy, CREDENTIAL_RULES);
    size_t size = strlen(destination.path);
    size_t suffix = strlen(GIT_SUFFIX);
    if (size > suffix + 1 && text_equal(destination.path + size - suffix, GIT_SUFFIX))
        destination.path[size - suffix] = '\0';
    add_credential_rule(rules, name, &destination, destination.path);
    if (size) {
        autofree char *repository = must_format("%s" GIT_SUFFIX, destination.path);
        add_credential_rule(rules, name, &destination, repository);
    }
    destination.path[0] = '\0';
    add_destination(draft, &destination, false);
    draft->needs_interception = true;
    return true;
}

static bool add_secrets(struct draft *draft, const struct arguments *arguments, struct error *err)
{
    autonames struct names texts = {0};
    if (!destinations_split(arguments, &texts, err))
        return false;
    for (size_t i = 0; i < texts.count; i++)
        if (!add_secret(draft, texts.name[i], err))
            return false;
    return true;
}

static bool choose_interception(const struct policy_options *options, const struct draft *draft,
                                bool by_default, struct error *err)
{
    if (options->intercept && options->no_intercept)
        return fail(err, ERR_INVALID, "--intercept and --no-intercept exclude each other");
    if (options->intercept || options->no_intercept || by_default)
        json_object_set_new(draft->policy, "tls_interception",
                            json_string(options->no_intercept ? "off" : "on"));
    const char *setting = json_text_at(draft->policy, "tls_interception");
    return !draft->needs_interception || (setting && text_equal(setting, "on")) ||
           fail(err, ERR_INVALID, "paths and secrets need TLS interception: %s",
                options->no_intercept ? "leave out --no-intercept"
                                      : "this policy has it off, so add --intercept");
}

/* `base` may be NULL, and interception is then on unless the options say otherwise. */
static bool compose(const struct policy_options *options, const json_t *base, bool amends,
                    json_t **out, struct error *err)
{
    json_auto_t *policy = NULL;
    if (!normalise(base, &policy, err))
        return false;
    struct draft draft = {.policy = policy, .amends = amends};
    return add_destinations(&draft, &options->allow, false, err) &&
           add_secrets(&draft, &options->secrets, err) &&
           add_destinations(&draft, &options->deny, true, err) &&
           choose_interception(options, &draft, !base, err) && normalise(policy, out, err);
}

bool policy_options_build(const struct policy_options *options, json_t **out, struct error *err)
{
    json_auto_t *base = NULL;
    if (!options->allow.count && !options->deny.count && !options->secrets.count &&
        !options->file && !options->intercept && !options->no_intercept)
        return true;
    return (!options->file || policy_file_read("--policy", options->file, &base, err)) &&
           compose(options, base, false, out, err);
}

/* One host that stands for all of `destination`. False if no denial could cover them all. */
static bool choose_member(const struct policy *policy, const struct destination *destination,
                          struct target *member)
{
    struct cidr range;
    if (text_equal(destination->kind, "domain"))
        return text_copy(member->name, HOST_SIZE, destination->subject);
    if (text_equal(destination->kind, "wildcard_domain"))
        return text_format(member->name, HOST_SIZE, UNUSED_LABEL "%s", destination->subject + 1);
    if (!cidr_parse(destination->subject, &range))
        return false;
    member->has_address = true;
    member->address = range.base;
    for (size_t i = 0; i < policy->deny.count; i++) {
        const struct rule *rule = &policy->deny.item[i];
        if (rule->by_address && rule->range.bits <= range.bits &&
            cidr_holds(&rule->range, &range.base))
            return true;
    }
    return false;
}

static bool check_effect(const struct policy *policy, const struct destination *destination,
                         const char *text, struct error *err)
{
    uint16_t port = destination->port ? destination->port : destination->scheme_port;
    struct target target = {.carrier = CARRIER_HTTP, .port = port ? port : PORT_HTTPS};
    if (!destination->kind || !choose_member(policy, destination, &target))
        return true;
    const struct judgement verdict =
        destination->path[0] ? policy_judge_request(policy, &target, "GET", destination->path)
                             : policy_judge_connection(policy, &target);
    return verdict.allowed ||
           fail(err, ERR_INVALID,
                "%s would still be refused (%s). Allow just what was denied, or replace the policy "
                "with 'airlock net set'",
                text, verdict.reason);
}

/* `arguments` are those of --secret if `named`, and destinations otherwise. */
static bool check_effects(const struct policy *policy, const struct arguments *arguments,
                          bool named, struct error *err)
{
    autonames struct names texts = {0};
    if (!destinations_split(arguments, &texts, err))
        return false;
    for (size_t i = 0; i < texts.count; i++) {
        const char *text = named ? strchr(texts.name[i], '@') + 1 : texts.name[i];
        struct destination destination;
        if (!destination_parse(text, &destination, err) ||
            !check_effect(policy, &destination, text, err))
            return false;
    }
    return true;
}

bool policy_options_amend(const struct policy_options *options, const json_t *current, json_t **out,
                          struct error *err)
{
    autopolicy struct policy policy = {0};
    return compose(options, current, true, out, err) && policy_parse(*out, &policy, NULL, err) &&
           check_effects(&policy, &options->allow, false, err) &&
           check_effects(&policy, &options->secrets, true, err);
}

static bool has_rule(const json_t *policy, const char *list, const char *kind, const char *other)
{
    const json_t *rules = json_object_get(json_object_get(policy, "egress"), list);
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (json_object_get(json_array_get(rules, i), kind) ||
            json_object_get(json_array_get(rules, i), other))
            return true;
    return false;
}

bool policy_addresses_outrank_names(const json_t *policy)
{
    return has_rule(policy, "allow", "ip", "cidr") &&
           has_rule(policy, "deny", "domain", "wildcard_domain");
}

void policy_options_add_placeholders(const struct policy_options *options, json_t *env)
{
    autonames struct names texts = {0};
    struct error err;
    IGNORE(destinations_split(&options->secrets, &texts, &err));
    for (size_t i = 0; i < texts.count; i++) {
        char *name = texts.name[i];
        name[strcspn(name, "@")] = '\0';
        for (char *at = name; (at = strpbrk(at, "-."));)
            *at = '_';
        if (!json_object_get(env, name))
            json_object_set_new(env, name, json_string(SECRET_PLACEHOLDER));
    }
}
