/* E2B's header transforms, whose values mix text with references to secrets. */
#include "api/e2b/call.h"
#include "api/e2b/network_form.h"
#include "base/text.h"
#include "gateway/policy.h"

#include <ctype.h>

#define ANY_REFERENCE_START "${e2b."
#define IDENTITY_START "${e2b.identity."

enum {
    MASKED_WORD_MIN = 8
};

static bool ends_with(const char *text, const char *ending)
{
    size_t size = strlen(text), ending_size = strlen(ending);
    return size >= ending_size && strcasecmp(text + size - ending_size, ending) == 0;
}

/* Masking stars out every occurrence in a response, which would ruin one that says "true". */
static bool looks_like_credential(const char *name, const char *value)
{
    static const char *const endings[] = {"authorization", "auth",     "key",        "token",
                                          "secret",        "password", "credential", "credentials",
                                          "cookie",        "signature"};
    const char *space = strrchr(value, ' ');
    bool named = false;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        named |= ends_with(name, endings[i]);
    return named && strlen(space ? space + 1 : value) >= MASKED_WORD_MIN;
}

/* Takes the reference at `*at`. */
static bool take_reference(const char **at, json_t *parts, struct problem *problem)
{
    if (text_starts(*at, IDENTITY_START))
        return reject_unsupported(problem, "a workload identity token");
    if (text_starts(*at, E2B_REFERENCE_START)) {
        const char *start = *at + strlen(E2B_REFERENCE_START);
        size_t size = strcspn(start, E2B_REFERENCE_END);
        autofree char *name = must_strndup(start, size);
        if (start[size] && secret_name_valid(name)) {
            json_array_append_new(parts, json_pack("{ss}", "secret", name));
            *at = start + size + 1;
            return true;
        }
    }
    return reject(problem, STATUS_BAD_REQUEST,
                  "a placeholder must read " E2B_REFERENCE_START "<name>" E2B_REFERENCE_END
                  ", where " SECRET_NAME_RULE);
}

static bool split_value(const char *name, const char *value, json_t *parts, struct problem *problem)
{
    for (const char *at = value; *at;) {
        const char *next = strstr(at, ANY_REFERENCE_START);
        size_t size = next ? (size_t)(next - at) : strlen(at);
        bool masked = !next && at == value && looks_like_credential(name, value);
        if (json_array_size(parts) == POLICY_MAX_PARTS)
            return reject(problem, STATUS_BAD_REQUEST,
                          "the value has more than %d placeholders and texts between them",
                          POLICY_MAX_PARTS);
        if (size)
            json_array_append_new(parts, json_pack("{ss% sb}", "text", at, size, "masked", masked));
        else if (!take_reference(&at, parts, problem))
            return false;
        at += size;
    }
    return true;
}

static bool parse_value(const char *name, const json_t *value, json_t *parts,
                        struct problem *problem)
{
    struct slice text = e2b_trimmed(value);
    if (text.size > POLICY_MAX_TEXT)
        return reject(problem, STATUS_BAD_REQUEST, "the value has more than %d bytes",
                      POLICY_MAX_TEXT);
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl(text.data[i]))
            return reject(problem, STATUS_BAD_REQUEST,
                          "the value holds a line break or another control character");
    autowipe struct buf trimmed = {0};
    buf_append(&trimmed, text.data, text.size);
    return split_value(name, buf_text(&trimmed), parts, problem);
}

/* The object in `list` that has this text, in any letter case; a new one if there is none. */
static json_t *entry_for(json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (strcasecmp(json_text_at(json_array_get(list, i), key), text) == 0)
            return json_array_get(list, i);
    json_t *entry = json_pack("{ss}", key, text);
    json_array_append_new(list, entry);
    return entry;
}

/* It replaces what an earlier transform gave the same header. */
static bool add_header(json_t *headers, const char *name, const json_t *value,
                       struct problem *problem)
{
    enum header_standing standing = policy_header_standing(name);
    json_auto_t *parts = json_array();
    /* Not quoted: it may be a whole line, value and all. */
    if (standing == HEADER_MALFORMED)
        return reject(problem, STATUS_BAD_REQUEST,
                      "a header's name must be one word, such as Authorization");
    if (standing == HEADER_RESERVED)
        return reject(problem, STATUS_BAD_REQUEST,
                      "%s cannot be set, as it routes or frames the request", name);
    if (!parse_value(name, value, parts, problem))
        return fail_wrap(&problem->why.error, "%s", name);
    json_object_set(entry_for(headers, "name", name), "value", parts);
    return json_array_size(headers) <= POLICY_MAX_HEADERS ||
           reject(problem, STATUS_BAD_REQUEST, "at most %d headers can be set", POLICY_MAX_HEADERS);
}

static bool add_transform(json_t *headers, const json_t *rule, struct problem *problem)
{
    json_t *transform = NULL, *wanted = NULL, *value = NULL;
    const char *name = NULL;
    if (!json_is_object(rule))
        return reject(problem, STATUS_BAD_REQUEST, "a rule must be an object");
    if (!field_value(rule, "transform", JSON_OBJECT, &transform, problem) ||
        !field_text_map(transform, "transform.headers", &wanted, problem))
        return false;
    json_object_foreach (wanted, name, value)
        if (!add_header(headers, name, value, problem))
            return false;
    return true;
}

static bool add_domain(json_t *header_rules, const char *domain, const json_t *rules,
                       struct problem *problem)
{
    char host[HOST_SIZE];
    if (!pattern_normalise(host, text_slice(domain)))
        return reject(problem, STATUS_BAD_REQUEST,
                      "the key must be a domain such as example.com or *.example.com, in ASCII and "
                      "without a scheme, port or path");
    if (!json_is_array(rules))
        return reject(problem, STATUS_BAD_REQUEST, "a domain's rules must be an array");
    json_t *entry = entry_for(header_rules, "host", host);
    if (!json_object_get(entry, "headers"))
        json_object_set_new(entry, "headers", json_array());
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (!add_transform(json_object_get(entry, "headers"), json_array_get(rules, i), problem))
            return false;
    return true;
}

bool e2b_parse_rules(json_t *rules, json_t **out, struct problem *problem)
{
    const char *domain = NULL;
    json_t *list = NULL;
    if (json_object_size(rules) > POLICY_MAX_HEADER_RULES)
        return reject(problem, STATUS_BAD_REQUEST, "rules may have at most %d domains",
                      POLICY_MAX_HEADER_RULES);
    *out = json_array();
    json_object_foreach (rules, domain, list) {
        char quoted[E2B_QUOTE_SIZE];
        e2b_quote(quoted, text_slice(domain));
        if (!add_domain(*out, domain, list, problem))
            return fail_wrap(&problem->why.error, "rules['%s']", quoted);
    }
    return true;
}

static json_t *render_value(const json_t *parts)
{
    autowipe struct buf value = {0};
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const char *text = json_text_at(json_array_get(parts, i), "text");
        const char *name = json_text_at(json_array_get(parts, i), "secret");
        if (name)
            buf_printf(&value, E2B_REFERENCE_START "%s" E2B_REFERENCE_END, name);
        else if (text)
            buf_append_text(&value, text);
        else
            return NULL;
    }
    return json_string(buf_text(&value));
}

/* One transform with all the headers, or none. */
static json_t *render_transforms(const json_t *headers)
{
    json_auto_t *values = json_object();
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);
        json_t *value = render_value(json_object_get(header, "value"));
        if (value)
            json_object_set_new(values, json_text_at(header, "name"), value);
    }
    return json_object_size(values) ? json_pack("[{s{sO}}]", "transform", "headers", values)
                                    : json_array();
}

json_t *e2b_render_rules(const json_t *header_rules)
{
    json_t *rules = json_object();
    for (size_t i = 0; i < json_array_size(header_rules); i++) {
        const json_t *rule = json_array_get(header_rules, i);
        json_object_set_new(rules, json_text_at(rule, "host"),
                            render_transforms(json_object_get(rule, "headers")));
    }
    return rules;
}
