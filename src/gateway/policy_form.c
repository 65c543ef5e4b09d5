#include "gateway/policy_form.h"

#include "base/text.h"
#include "gateway/form.h"

#include <ctype.h>

enum {
    MAX_HEADER_NAME = 128,
    MAX_USERNAME = 256,
    MAX_TEMPLATE = 1024,
    MAX_PLACES = 4,
    MAX_SEALED = 2 * POLICY_MAX_TEXT,
};

const char *const destination_kinds[] = {"ip", "cidr", "domain", "wildcard_domain", NULL};
const char *const scheme_names[] = {"raw", "bearer", "basic", "auto", "template", NULL};

static json_t *form_ip(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    struct address address;
    char normal[ADDRESS_TEXT_SIZE];
    if (!text)
        return NULL;
    if (!address_parse(text, &address))
        return form_refuse(parser, BAD_VALUE, "must be an IP address, such as 192.0.2.1");
    address_format(normal, &address);
    return json_string(normal);
}

static json_t *form_cidr(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    struct cidr range;
    char normal[CIDR_TEXT_SIZE];
    if (!text)
        return NULL;
    if (!cidr_parse(text, &range))
        return form_refuse(parser, BAD_VALUE, "must be a range, such as 192.0.2.0/24");
    cidr_format(normal, &range);
    return json_string(normal);
}

static json_t *refuse_name(struct parser *parser, const char *text, const char *wanted)
{
    const char *hint = strpbrk(text, ":/") ? ", without a scheme, port or path" : "";
    for (const char *at = text; *at; at++)
        if (!isascii(*at))
            hint = ", in its ASCII (xn--) form";
    return form_refuse(parser, BAD_VALUE, "must be %s%s", wanted, hint);
}

static json_t *form_domain(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    char name[HOST_SIZE];
    if (!text)
        return NULL;
    if (text[0] == '*')
        return form_refuse(parser, BAD_VALUE,
                           "must be one name: a pattern goes in wildcard_domain");
    if (!name_normalise(name, text_slice(text)))
        return refuse_name(parser, text, "a host name, such as example.com");
    return json_string(name);
}

static json_t *form_wildcard(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    char pattern[HOST_SIZE];
    if (!text)
        return NULL;
    if (text[0] != '*' || !pattern_normalise(pattern, text_slice(text)))
        return refuse_name(parser, text, "a pattern such as *.example.com");
    return json_string(pattern);
}

static json_t *form_host(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    struct address address;
    char name[HOST_SIZE];
    if (!text)
        return NULL;
    if (address_parse(text, &address))
        return form_ip(parser, value);
    if (!name_normalise(name, text_slice(text)))
        return refuse_name(parser, text, "one host, such as example.com");
    return json_string(name);
}

static json_t *form_port(struct parser *parser, const json_t *value)
{
    if (!json_is_integer(value))
        return form_refuse(parser, BAD_SHAPE, "must be an integer");
    json_int_t port = json_integer_value(value);
    if (port < 1 || port > UINT16_MAX)
        return form_refuse(parser, BAD_VALUE, "must be from 1 to %d", UINT16_MAX);
    return json_integer(port);
}

static bool is_token(const char *text, size_t max_size)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
            return false;
    return *text && strlen(text) <= max_size;
}

static json_t *form_method(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    char method[POLICY_METHOD_SIZE] = "";
    if (!text)
        return NULL;
    if (!is_token(text, sizeof(method) - 1))
        return form_refuse(parser, BAD_VALUE, "must be an HTTP method, such as GET, or *");
    for (size_t i = 0; text[i]; i++)
        method[i] = (char)toupper((unsigned char)text[i]);
    return json_string(method);
}

static json_t *form_prefix(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    if (!text)
        return NULL;
    if (!path_prefix_valid(text))
        return form_refuse(
            parser, BAD_VALUE,
            "must start with /, be percent-encoded, have at most %d bytes, and hold no "
            "query or dot segment",
            PATH_MAX_PREFIX);
    return json_string(text);
}

static json_t *form_destination(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"ip", form_ip},
        {"cidr", form_cidr},
        {"domain", form_domain},
        {"wildcard_domain", form_wildcard},
        {"ports", form_port, OPTIONAL, POLICY_MAX_ITEMS},
        {"methods", form_method, OPTIONAL, POLICY_MAX_ITEMS},
        {"path_prefixes", form_prefix, OPTIONAL, POLICY_MAX_ITEMS},
        {0},
    };
    json_auto_t *destination = form_object(parser, value, fields);
    size_t kinds = 0;
    for (size_t i = 0; destination_kinds[i]; i++)
        kinds += json_object_get(destination, destination_kinds[i]) != NULL;
    if (destination && kinds != 1)
        return form_refuse(parser, BAD_SHAPE,
                           "must have one of ip, cidr, domain and wildcard_domain");
    return json_incref(destination);
}

static json_t *form_pattern(struct parser *parser, const json_t *value)
{
    const char *text = json_string_value(value);
    return (text && text[0] == '*' ? form_wildcard : form_domain)(parser, value);
}

static json_t *form_exemption(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"domain", form_domain},
        {"wildcard_domain", form_wildcard},
        {"ports", form_port, OPTIONAL, POLICY_MAX_ITEMS},
        {0},
    };
    if (json_is_string(value))
        return form_pattern(parser, value);
    json_auto_t *exemption = form_object(parser, value, fields);
    if (exemption &&
        !json_object_get(exemption, "domain") == !json_object_get(exemption, "wildcard_domain"))
        return form_refuse(parser, BAD_SHAPE, "must have one of domain and wildcard_domain");
    return json_incref(exemption);
}

enum header_standing policy_header_standing(const char *name)
{
    /* These route or frame a message, or end at the next hop. */
    static const char *const reserved[] = {
        "host",   "content-length",  "connection",    "keep-alive",
        "te",     "trailer",         "upgrade",       "transfer-encoding",
        "expect", "accept-encoding", "http2-settings"};
    static const char *const reserved_starts[] = {"proxy-", "x-space-", "sec-websocket-key",
                                                  "sec-websocket-extensions"};
    if (!is_token(name, MAX_HEADER_NAME))
        return HEADER_MALFORMED;
    bool taken = false;
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        taken |= strcasecmp(name, reserved[i]) == 0;
    for (size_t i = 0; i < COUNT_OF(reserved_starts); i++)
        taken |= strncasecmp(name, reserved_starts[i], strlen(reserved_starts[i])) == 0;
    return taken ? HEADER_RESERVED : HEADER_FREE;
}

static json_t *form_header_name(struct parser *parser, const json_t *value)
{
    const char *text = form_text(parser, value);
    if (!text)
        return NULL;
    enum header_standing standing = policy_header_standing(text);
    if (standing == HEADER_MALFORMED)
        return form_refuse(parser, BAD_VALUE, "must be a header's name, such as Authorization");
    if (standing == HEADER_RESERVED)
        return form_refuse(parser, BAD_VALUE, "must not be %s, which is reserved", text);
    return json_string(text);
}

static json_t *form_id(struct parser *parser, const json_t *value)
{
    return form_line(parser, value, POLICY_ID_SIZE - 1);
}

static json_t *form_scheme(struct parser *parser, const json_t *value)
{
    return form_choice(parser, value, scheme_names);
}

static json_t *form_username(struct parser *parser, const json_t *value)
{
    json_auto_t *name = form_line(parser, value, MAX_USERNAME);
    if (name && strchr(json_string_value(name), ':'))
        return form_refuse(parser, BAD_VALUE, "must not hold a colon");
    return json_incref(name);
}

static json_t *form_template(struct parser *parser, const json_t *value)
{
    json_auto_t *template = form_line(parser, value, MAX_TEMPLATE);
    if (!template)
        return NULL;
    size_t places = 0;
    for (const char *at = json_string_value(template); (at = strstr(at, TEMPLATE_PLACE)); at++)
        places++;
    if (!places || places > MAX_PLACES)
        return form_refuse(parser, BAD_VALUE, "must hold %s, at most %d times", TEMPLATE_PLACE,
                           MAX_PLACES);
    return json_incref(template);
}

static bool is_at(const json_t *object, const char *key, const char *text)
{
    const char *found = json_text_at(object, key);
    return found && text_equal(found, text);
}

static json_t *form_binding(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"header_name", form_header_name, REQUIRED},
        {"credential_reference_id", form_id, REQUIRED},
        {"scheme", form_scheme},
        {"username", form_username},
        {"template", form_template},
        {0},
    };
    json_auto_t *binding = form_object(parser, value, fields);
    if (!binding)
        return NULL;
    bool has_username = json_object_get(binding, "username");
    bool has_template = json_object_get(binding, "template");
    if (has_template && !json_object_get(binding, "scheme"))
        json_object_set_new(binding, "scheme", json_string("template"));
    if (has_template != is_at(binding, "scheme", "template")) {
        form_enter(parser, "template");
        return form_refuse(parser, BAD_VALUE,
                           "is required by the scheme template, and by no other");
    }
    if (has_username != is_at(binding, "scheme", "basic") && !is_at(binding, "scheme", "auto")) {
        form_enter(parser, "username");
        return form_refuse(parser, BAD_VALUE,
                           "is required by the scheme basic, and optional for auto");
    }
    if (is_at(binding, "scheme", "raw"))
        json_object_del(binding, "scheme");
    return json_incref(binding);
}

static json_t *form_credential_destination(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"exact_host", form_host, REQUIRED},
        {"port", form_port},
        {"path_prefix", form_prefix},
        {0},
    };
    json_t *destination = form_object(parser, value, fields);
    if (destination && !json_object_get(destination, "port"))
        json_object_set_new(destination, "port", json_integer(PORT_HTTPS));
    return destination;
}

static json_t *form_credential_rule(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"rule_id", form_id, REQUIRED},
        {"destination", form_credential_destination, REQUIRED},
        {"credential_header_bindings", form_binding, REQUIRED, POLICY_MAX_BINDINGS},
        {"supported_http_methods", form_method, REQUIRED, POLICY_MAX_ITEMS},
        {0},
    };
    return form_object(parser, value, fields);
}

static json_t *form_clear_text(struct parser *parser, const json_t *value)
{
    return form_line(parser, value, POLICY_MAX_TEXT);
}

static json_t *form_sealed_text(struct parser *parser, const json_t *value)
{
    return form_line(parser, value, MAX_SEALED);
}

static json_t *form_flag(struct parser *parser, const json_t *value)
{
    return json_is_boolean(value) ? json_boolean(json_is_true(value))
                                  : form_refuse(parser, BAD_SHAPE, "must be true or false");
}

static json_t *form_part(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"text", form_clear_text},
        {"sealed", form_sealed_text},
        {"secret", form_id},
        {"masked", form_flag},
        {0},
    };
    json_auto_t *part = form_object(parser, value, fields);
    if (!part)
        return NULL;
    const json_t *masked = json_object_get(part, "masked");
    if (json_object_size(part) != (masked ? 2 : 1))
        return form_refuse(parser, BAD_SHAPE, "must have one of text, sealed and secret");
    if (json_object_get(part, "secret") && json_is_false(masked)) {
        form_enter(parser, "masked");
        return form_refuse(parser, BAD_VALUE, "cannot be false for a secret");
    }
    if (json_object_get(part, "secret") || json_is_false(masked))
        json_object_del(part, "masked");
    return json_incref(part);
}

static json_t *form_header(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"name", form_header_name, REQUIRED},
        {"value", form_part, REQUIRED, POLICY_MAX_PARTS, true, true},
        {0},
    };
    return form_object(parser, value, fields);
}

static json_t *form_header_rule(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"host", form_pattern, REQUIRED},
        {"headers", form_header, REQUIRED, POLICY_MAX_HEADERS, true},
        {0},
    };
    return form_object(parser, value, fields);
}

static json_t *form_action(struct parser *parser, const json_t *value)
{
    return form_choice(parser, value, (const char *const[]){"allow", "deny", NULL});
}

static json_t *form_egress(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"default_action", form_action, REQUIRED_IF_WHOLE},
        {"precedence", form_action},
        {"allow", form_destination, OPTIONAL, POLICY_MAX_RULES, true},
        {"deny", form_destination, OPTIONAL, POLICY_MAX_RULES, true},
        {0},
    };
    return form_object(parser, value, fields);
}

static json_t *form_version(struct parser *parser, const json_t *value)
{
    return form_choice(parser, value, (const char *const[]){"v1", NULL});
}

static json_t *form_switch(struct parser *parser, const json_t *value)
{
    return form_choice(parser, value, (const char *const[]){"on", "off", NULL});
}

bool policy_form(const json_t *json, bool fragment, json_t **out, struct policy_fault *fault,
                 struct error *err)
{
    static const struct field fields[] = {
        {"version", form_version},
        {"egress", form_egress, REQUIRED_IF_WHOLE},
        {"tls_interception", form_switch},
        {"tls_interception_exemptions", form_exemption, OPTIONAL, POLICY_MAX_RULES, true},
        {"network_credential_rules", form_credential_rule, OPTIONAL, POLICY_MAX_CREDENTIAL_RULES,
         true},
        {HEADER_RULES, form_header_rule, OPTIONAL, POLICY_MAX_HEADER_RULES, true},
        {0},
    };
    *fault = (struct policy_fault){.field = "network_policy"};
    struct parser parser = {fault, err, fragment};
    json_auto_t *given = json ? form_object(&parser, json, fields) : json_object();
    if (!given)
        return false;
    if (is_at(given, "tls_interception", "off"))
        json_object_del(given, "tls_interception");
    if (is_at(json_object_get(given, "egress"), "precedence", "deny"))
        json_object_del(json_object_get(given, "egress"), "precedence");
    for (const struct field *field = fields; field->key; field++)
        if (field->max_items && !json_array_size(json_object_get(given, field->key)))
            json_object_del(given, field->key);
    *out = json_pack("{ss s{ss s[] s[]}}", "version", "v1", "egress", "default_action", "deny",
                     "allow", "deny");
    json_object_update_recursive(*out, given);
    return true;
}
