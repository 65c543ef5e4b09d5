#include "gateway/policy_form.h"

#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_HEADER_NAME = 128,
    MAX_USERNAME = 256,
    MAX_TEMPLATE = 1024,
    MAX_PLACES = 4,
};

const char *const destination_kinds[] = {"ip", "cidr", "domain", "wildcard_domain", NULL};
const char *const scheme_names[] = {"raw", "bearer", "basic", "auto", "template", NULL};

/* `fault->field` is the path of the value being read. A failure leaves it there. */
struct parser {
    struct policy_fault *fault;
    struct error *err;
    bool fragment;
};

/* Returns a new canonical value, or NULL after a failure. */
typedef json_t *form_fn(struct parser *parser, const json_t *value);

struct field {
    const char *key;
    form_fn *form;
    enum {
        OPTIONAL,
        REQUIRED,
        REQUIRED_IF_WHOLE
    } need;
    size_t max_items; /* not 0: an array of such values */
    bool may_be_empty;
};

enum {
    BAD_VALUE,
    BAD_SHAPE
};

PRINTF_LIKE(3) static json_t *refuse(struct parser *parser, int kind, const char *format, ...)
{
    char text[ERROR_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    parser->fault->shape = kind == BAD_SHAPE;
    error_set(parser->err, ERR_INVALID, "%s %s", parser->fault->field, text);
    return NULL;
}

/* Lengthens the path. Returns where to end it again. */
static char *enter(struct parser *parser, const char *key)
{
    char *field = parser->fault->field;
    size_t used = strlen(field);
    if (key[0] != '[')
        text_copy(field + used, POLICY_FIELD_SIZE - used, ".");
    size_t start = strlen(field);
    text_printable(field + start, POLICY_FIELD_SIZE - start, key, strlen(key));
    return field + used;
}

void append_unique(json_t *array, json_t *item)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), item))
            return;
    json_array_append(array, item);
}

static json_t *form_array(struct parser *parser, const json_t *value, const struct field *field)
{
    if (!json_is_array(value))
        return refuse(parser, BAD_SHAPE, "must be an array");
    if (json_array_size(value) > field->max_items)
        return refuse(parser, BAD_VALUE, "may have at most %zu items", field->max_items);
    if (!json_array_size(value) && !field->may_be_empty)
        return refuse(parser, BAD_VALUE, "must not be empty");
    json_auto_t *array = json_array();
    for (size_t i = 0; i < json_array_size(value); i++) {
        char index[24];
        text_format(index, sizeof(index), "[%zu]", i);
        char *end = enter(parser, index);
        json_auto_t *item = field->form(parser, json_array_get(value, i));
        if (!item)
            return NULL;
        append_unique(array, item);
        *end = 0;
    }
    return json_incref(array);
}

/* A null is an absent field. `fields` ends with {0}. */
static json_t *form_object(struct parser *parser, const json_t *value, const struct field *fields)
{
    if (!json_is_object(value))
        return refuse(parser, BAD_SHAPE, "must be an object");
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach ((json_t *)value, key, member) {
        const struct field *field = fields;
        while (field->key && !text_equal(field->key, key))
            field++;
        if (!field->key) {
            enter(parser, key);
            return refuse(parser, BAD_SHAPE, "is not a known field");
        }
    }
    json_auto_t *object = json_object();
    for (const struct field *field = fields; field->key; field++) {
        char *end = enter(parser, field->key);
        member = json_object_get(value, field->key);
        if (member && !json_is_null(member)) {
            json_t *formed =
                field->max_items ? form_array(parser, member, field) : field->form(parser, member);
            if (json_object_set_new(object, field->key, formed))
                return NULL;
        } else if (field->need == REQUIRED ||
                   (field->need == REQUIRED_IF_WHOLE && !parser->fragment)) {
            return refuse(parser, BAD_SHAPE, "is required");
        }
        *end = 0;
    }
    return json_incref(object);
}

static const char *text_of(struct parser *parser, const json_t *value)
{
    const char *text = json_string_value(value);
    if (!text)
        refuse(parser, BAD_SHAPE, "must be a string");
    else if (strlen(text) != json_string_length(value))
        refuse(parser, BAD_VALUE, "holds a NUL");
    else
        return text;
    return NULL;
}

static json_t *form_choice(struct parser *parser, const json_t *value, const char *const choices[])
{
    const char *text = text_of(parser, value);
    if (!text)
        return NULL;
    autobuf struct buf listed = {0};
    for (size_t i = 0; choices[i]; i++) {
        if (text_equal(text, choices[i]))
            return json_string(text);
        buf_printf(&listed, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return refuse(parser, BAD_SHAPE, "must be %s", buf_text(&listed));
}

static json_t *form_line(struct parser *parser, const json_t *value, size_t max_size)
{
    const char *text = text_of(parser, value);
    if (!text)
        return NULL;
    if (!*text || strlen(text) > max_size)
        return refuse(parser, BAD_VALUE, "must have 1 to %zu bytes", max_size);
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            return refuse(parser, BAD_VALUE, "holds a control character");
    return json_string(text);
}

static json_t *form_ip(struct parser *parser, const json_t *value)
{
    const char *text = text_of(parser, value);
    struct address address;
    char normal[ADDRESS_TEXT_SIZE];
    if (!text)
        return NULL;
    if (!address_parse(text, &address))
        return refuse(parser, BAD_VALUE, "must be an IP address, such as 192.0.2.1");
    address_format(normal, &address);
    return json_string(normal);
}

static json_t *form_cidr(struct parser *parser, const json_t *value)
{
    const char *text = text_of(parser, value);
    struct cidr range;
    char normal[CIDR_TEXT_SIZE];
    if (!text)
        return NULL;
    if (!cidr_parse(text, &range))
        return refuse(parser, BAD_VALUE, "must be a range, such as 192.0.2.0/24");
    cidr_format(normal, &range);
    return json_string(normal);
}

static json_t *refuse_name(struct parser *parser, const char *text, const char *wanted)
{
    const char *hint = strpbrk(text, ":/") ? ", without a scheme, port or path" : "";
    for (const char *at = text; *at; at++)
        if (!isascii(*at))
            hint = ", in its ASCII (xn--) form";
    return refuse(parser, BAD_VALUE, "must be %s%s", wanted, hint);
}

static json_t *form_domain(struct parser *parser, const json_t *value)
{
    const char *text = text_of(parser, value);
    char name[HOST_SIZE];
    if (!text)
        return NULL;
    if (text[0] == '*')
        return refuse(parser, BAD_VALUE, "must be one name: a pattern goes in wildcard_domain");
    if (!name_normalise(name, text_slice(text)))
        return refuse_name(parser, text, "a host name, such as example.com");
    return json_string(name);
}

static json_t *form_wildcard(struct parser *parser, const json_t *value)
{
    const char *text = text_of(parser, value);
    char pattern[HOST_SIZE];
    if (!text)
        return NULL;
    if (text[0] != '*' || !pattern_normalise(pattern, text_slice(text)))
        return refuse_name(parser, text, "a pattern such as *.example.com");
    return json_string(pattern);
}

static json_t *form_host(struct parser *parser, const json_t *value)
{
    const char *text = text_of(parser, value);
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
        return refuse(parser, BAD_SHAPE, "must be an integer");
    json_int_t port = json_integer_value(value);
    if (port < 1 || port > UINT16_MAX)
        return refuse(parser, BAD_VALUE, "must be from 1 to %d", UINT16_MAX);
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
    const char *text = text_of(parser, value);
    char method[POLICY_METHOD_SIZE] = "";
    if (!text)
        return NULL;
    if (!is_token(text, sizeof(method) - 1))
        return refuse(parser, BAD_VALUE, "must be an HTTP method, such as GET, or *");
    for (size_t i = 0; text[i]; i++)
        method[i] = (char)toupper((unsigned char)text[i]);
    return json_string(method);
}

static json_t *form_prefix(struct parser *parser, const json_t *value)
{
    const char *text = text_of(parser, value);
    if (!text)
        return NULL;
    if (!path_prefix_valid(text))
        return refuse(parser, BAD_VALUE,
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
        return refuse(parser, BAD_SHAPE, "must have one of ip, cidr, domain and wildcard_domain");
    return json_incref(destination);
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
        return (json_string_value(value)[0] == '*' ? form_wildcard : form_domain)(parser, value);
    json_auto_t *exemption = form_object(parser, value, fields);
    if (exemption &&
        !json_object_get(exemption, "domain") == !json_object_get(exemption, "wildcard_domain"))
        return refuse(parser, BAD_SHAPE, "must have one of domain and wildcard_domain");
    return json_incref(exemption);
}

static json_t *form_header_name(struct parser *parser, const json_t *value)
{
    /* These route or frame a message, or end at the next hop. */
    static const char *const reserved[] = {
        "host",   "content-length",  "connection",    "keep-alive",
        "te",     "trailer",         "upgrade",       "transfer-encoding",
        "expect", "accept-encoding", "http2-settings"};
    static const char *const reserved_starts[] = {"proxy-", "x-space-", "sec-websocket-key",
                                                  "sec-websocket-extensions"};
    const char *text = text_of(parser, value);
    if (!text)
        return NULL;
    if (!is_token(text, MAX_HEADER_NAME))
        return refuse(parser, BAD_VALUE, "must be a header's name, such as Authorization");
    bool taken = false;
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        taken |= strcasecmp(text, reserved[i]) == 0;
    for (size_t i = 0; i < COUNT_OF(reserved_starts); i++)
        taken |= strncasecmp(text, reserved_starts[i], strlen(reserved_starts[i])) == 0;
    return taken ? refuse(parser, BAD_VALUE, "must not be %s, which is reserved", text)
                 : json_string(text);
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
        return refuse(parser, BAD_VALUE, "must not hold a colon");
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
        return refuse(parser, BAD_VALUE, "must hold %s, at most %d times", TEMPLATE_PLACE,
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
        enter(parser, "template");
        return refuse(parser, BAD_VALUE, "is required by the scheme template, and by no other");
    }
    if (has_username != is_at(binding, "scheme", "basic") && !is_at(binding, "scheme", "auto")) {
        enter(parser, "username");
        return refuse(parser, BAD_VALUE, "is required by the scheme basic, and optional for auto");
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

static json_t *form_action(struct parser *parser, const json_t *value)
{
    return form_choice(parser, value, (const char *const[]){"allow", "deny", NULL});
}

static json_t *form_egress(struct parser *parser, const json_t *value)
{
    static const struct field fields[] = {
        {"default_action", form_action, REQUIRED_IF_WHOLE},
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
        {0},
    };
    *fault = (struct policy_fault){.field = "network_policy"};
    struct parser parser = {fault, err, fragment};
    json_auto_t *given = json ? form_object(&parser, json, fields) : json_object();
    if (!given)
        return false;
    if (is_at(given, "tls_interception", "off"))
        json_object_del(given, "tls_interception");
    for (const struct field *field = fields; field->key; field++)
        if (field->max_items && !json_array_size(json_object_get(given, field->key)))
            json_object_del(given, field->key);
    *out = json_pack("{ss s{ss s[] s[]}}", "version", "v1", "egress", "default_action", "deny",
                     "allow", "deny");
    json_object_update_recursive(*out, given);
    return true;
}
