#include "cli/mcp/network.h"

#include "base/text.h"
#include "cli/destination.h"
#include "cli/sandboxes.h"

enum {
    RULES_TOLD = 32,
    REFUSALS_TOLD = 8,
    LOG_PAGES_MAX = 3, /* of 1000 entries: more than the log holds */
    LOG_WAIT_MS = 10 * 1000,
};

static void put_list(struct buf *out, const char *lead, const struct names *items)
{
    if (!items->count)
        return;
    buf_append_text(out, lead);
    for (size_t i = 0; i < MIN_OF(items->count, RULES_TOLD); i++)
        buf_printf(out, "%s%s", i ? ", " : "", items->name[i]);
    if (items->count > RULES_TOLD)
        buf_printf(out, " and %zu more", items->count - RULES_TOLD);
    buf_append_text(out, ".");
}

static void put_rules(struct buf *out, const char *lead, const json_t *rules)
{
    autonames struct names texts = {0};
    for (size_t i = 0; i < json_array_size(rules); i++)
        destination_format(&texts, json_array_get(rules, i));
    put_list(out, lead, &texts);
}

/* `holders` are objects, of which some name a secret under `key`. */
static void add_secrets(struct names *uses, const json_t *holders, const char *key,
                        const char *host, const char *path)
{
    for (size_t i = 0; i < json_array_size(holders); i++) {
        const char *name = reply_text(json_array_get(holders, i), key);
        autofree char *use = must_format("%s for %s%s", name, host, path);
        if (*name && !names_have(uses, use))
            names_add(uses, use);
    }
}

static void put_secrets(struct buf *out, const json_t *policy)
{
    autonames struct names uses = {0};
    const json_t *rules = json_object_get(policy, "network_credential_rules");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i), *to = json_object_get(rule, "destination");
        add_secrets(&uses, json_object_get(rule, "credential_header_bindings"),
                    "credential_reference_id", reply_text(to, "exact_host"),
                    reply_text(to, "path_prefix"));
    }
    rules = json_object_get(policy, "header_rules");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i), *headers = json_object_get(rule, "headers");
        for (size_t j = 0; j < json_array_size(headers); j++)
            add_secrets(&uses, json_object_get(json_array_get(headers, j), "value"), "secret",
                        reply_text(rule, "host"), "");
    }
    put_list(out, " Secrets: ", &uses);
    if (uses.count)
        buf_append_text(out, " They are added to HTTPS requests outside the sandbox, so send none "
                             "yourself; a variable of such a name holds only a placeholder.");
}

void mcp_describe_policy(struct buf *out, const json_t *policy)
{
    const json_t *egress = json_object_get(policy, "egress");
    const json_t *allowed = json_object_get(egress, "allow");
    if (text_equal(reply_text(egress, "default_action"), "allow"))
        buf_append_text(out, "The sandbox may reach the public internet.");
    else if (json_array_size(allowed))
        put_rules(out, "The sandbox may reach only: ", allowed);
    else
        buf_append_text(out, "The sandbox may reach no host, so it cannot download anything.");
    put_rules(out, " It is denied: ", json_object_get(egress, "deny"));
    put_secrets(out, policy);
}

json_int_t mcp_refusals_told(struct holdings *holdings, const char *sandbox_id)
{
    HOLD(&holdings->lock);
    const struct holding *entry = holdings_entry(holdings, sandbox_id);
    return entry ? entry->log_seq : 0;
}

/* `hosts` has the text for each. A connection says more than the lookup before it: its port. */
static void note_decision(json_t *hosts, const json_t *decision)
{
    const char *host = reply_text(decision, "host");
    if (!*host)
        host = reply_text(decision, "address");
    bool is_lookup = text_equal(reply_text(decision, "protocol"), "dns");
    bool is_known = json_object_get(hosts, host) != NULL;
    if (!*host || !text_equal(reply_text(decision, "verdict"), "deny") ||
        (is_known ? is_lookup : json_object_size(hosts) == REFUSALS_TOLD))
        return;
    json_int_t port = json_integer_value(json_object_get(decision, "port"));
    json_object_set_new(
        hosts, host, is_lookup || !port ? json_string(host) : json_sprintf("%s:%lld", host, port));
}

json_t *mcp_refusals_since(struct holdings *holdings, struct client *client, const char *sandbox_id,
                           json_int_t seq)
{
    json_auto_t *hosts = json_object();
    for (size_t pages = 0; pages < LOG_PAGES_MAX; pages++) {
        autofree char *suffix = must_format("/network-log?limit=1000&after=%lld", seq);
        autofree char *path = sandbox_path(sandbox_id, suffix);
        json_auto_t *page = NULL;
        struct error ignored = {0};
        if (!client_call(client, &(struct call){"GET", path, .timeout_ms = LOG_WAIT_MS}, &page,
                         &ignored))
            break;
        const json_t *decisions = json_object_get(page, "data");
        for (size_t i = 0; i < json_array_size(decisions); i++) {
            note_decision(hosts, json_array_get(decisions, i));
            seq = json_integer_value(json_object_get(json_array_get(decisions, i), "seq"));
        }
        if (!json_text_at(page, "next_cursor"))
            break;
    }
    json_t *texts = json_array(), *text = NULL;
    const char *host = NULL;
    json_object_foreach (hosts, host, text)
        json_array_append(texts, text);
    HOLD(&holdings->lock);
    struct holding *entry = holdings_entry(holdings, sandbox_id);
    if (entry)
        entry->log_seq = MAX_OF(entry->log_seq, seq);
    return texts;
}

/* Returns the one that it had, or NULL. With `policy` NULL, it keeps that. */
static json_t *exchange_policy(struct holdings *holdings, const char *id, json_t *policy)
{
    HOLD(&holdings->lock);
    struct holding *entry = holdings_entry(holdings, id);
    if (!entry)
        return NULL;
    json_t *old = entry->policy;
    entry->policy = json_incref(policy ? policy : old);
    return old;
}

bool mcp_align_policy(struct holdings *holdings, struct client *client, const struct handle *fork,
                      json_t *policy, struct error *err)
{
    json_auto_t *inherited = exchange_policy(holdings, fork->id, NULL);
    json_auto_t *current = NULL;
    if (json_equal(inherited, policy))
        return true;
    autofree char *policy_path = sandbox_path(fork->id, "/network-policy");
    if (!client_get(client, policy_path, &current, err))
        return false;
    if (!json_equal(current, inherited) && !json_equal(current, policy))
        return fail(err, ERR_CONFLICT,
                    "the person has changed the network policies of both " MCP_FIRST_NAME
                    " and %s, so that fork cannot be used. Fork again",
                    fork->name);
    autofree char *tag = client_reply_header(client, "ETag");
    if (!sandboxes_set_policy(client, fork->id, policy, tag, err))
        return fail_wrap(err, "give %s the network policy of " MCP_FIRST_NAME, fork->name);
    json_decref(exchange_policy(holdings, fork->id, policy));
    return true;
}
