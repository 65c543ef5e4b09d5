#include "cli/mcp/catalogue.h"

#include "base/text.h"

extern const char mcp_tools_json_start[];

/* In tools.json, a string where a schema belongs names one of the shared ones. */
static void expand(json_t *holder, const char *key, const json_t *shared)
{
    const char *name = json_text_at(holder, key);
    if (name)
        json_object_set(holder, key, json_object_get(shared, name));
}

static void expand_schema(json_t *tool, const char *which, const json_t *shared)
{
    expand(tool, which, shared);
    json_t *properties = json_object_get(json_object_get(tool, which), "properties");
    const char *key = NULL;
    json_t *property = NULL;
    json_object_foreach (properties, key, property)
        expand(properties, key, shared);
}

json_t *mcp_catalogue(enum mcp_revision revision)
{
    json_auto_t *file = json_loads(mcp_tools_json_start, 0, NULL);
    json_t *tools = json_object_get(file, "tools");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        expand_schema(tool, "inputSchema", json_object_get(file, "shared"));
        expand_schema(tool, "outputSchema", json_object_get(file, "shared"));
        if (revision < MCP_2025_06_18) {
            json_object_del(tool, "title");
            json_object_del(tool, "outputSchema");
        }
        if (revision < MCP_2025_03_26)
            json_object_del(tool, "annotations");
    }
    return json_incref(tools);
}

const json_t *mcp_catalogue_find(const json_t *catalogue, const char *name)
{
    for (size_t i = 0; i < json_array_size(catalogue); i++)
        if (text_equal(json_text_at(json_array_get(catalogue, i), "name"), name))
            return json_array_get(catalogue, i);
    return NULL;
}

static json_int_t bound(const json_t *schema, const char *key)
{
    return json_integer_value(json_object_get(schema, key));
}

static bool check_string(const json_t *schema, const char *name, const json_t *value,
                         struct error *err)
{
    if (!json_is_string(value))
        return fail(err, ERR_INVALID, "'%s' must be a string", name);
    if (!mcp_text(value) && !json_object_get(schema, "contentMediaType"))
        return fail(err, ERR_INVALID, "'%s' must not hold a NUL character", name);
    json_int_t size = (json_int_t)json_string_length(value);
    if (size < bound(schema, "minLength"))
        return fail(err, ERR_INVALID, "'%s' must not be empty", name);
    const json_t *choices = json_object_get(schema, "enum");
    if (!choices)
        return size <= bound(schema, "maxLength") ||
               fail(err, ERR_LIMIT, "'%s' has %lld bytes, and may have at most %lld", name, size,
                    bound(schema, "maxLength"));
    for (size_t i = 0; i < json_array_size(choices); i++)
        if (json_equal(json_array_get(choices, i), value))
            return true;
    autobuf struct buf list = {0};
    json_append(&list, choices);
    return fail(err, ERR_INVALID, "'%s' must be one of %s", name, buf_text(&list));
}

/* JSON Schema counts 5.0 as an integer. Every bound is one that a double holds exactly. */
static bool take_integer(const json_t *schema, const char *name, const json_t *value, json_t *into,
                         struct error *err)
{
    double number = json_number_value(value);
    json_int_t min = bound(schema, "minimum"), max = bound(schema, "maximum");
    if (!json_is_number(value) || number < (double)min || number > (double)max ||
        number != (double)(json_int_t)number)
        return fail(err, ERR_INVALID, "'%s' must be an integer from %lld to %lld", name, min, max);
    json_object_set_new(into, name, json_integer((json_int_t)number));
    return true;
}

static bool check_strings(const json_t *schema, const char *name, json_t *object, struct error *err)
{
    if (!json_is_object(object))
        return fail(err, ERR_INVALID, "'%s' must be an object whose values are strings", name);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (object, key, value) {
        autofree char *path = must_format("%s.%.60s", name, key);
        if (!check_string(json_object_get(schema, "additionalProperties"), path, value, err))
            return false;
    }
    return true;
}

static bool take(const json_t *schema, const char *name, json_t *value, json_t *into,
                 struct error *err)
{
    const char *type = json_text_at(schema, "type");
    if (text_equal(type, "integer"))
        return take_integer(schema, name, value, into, err);
    json_object_set(into, name, value);
    if (text_equal(type, "string"))
        return check_string(schema, name, value, err);
    if (text_equal(type, "object"))
        return check_strings(schema, name, value, err);
    return json_is_boolean(value) || fail(err, ERR_INVALID, "'%s' must be true or false", name);
}

static bool refuse_unknown(const json_t *tool, json_t *properties, const char *unknown,
                           struct error *err)
{
    autobuf struct buf known = {0};
    const char *name = NULL;
    json_t *schema = NULL;
    json_object_foreach (properties, name, schema)
        buf_printf(&known, "%s%s", known.size ? ", " : "", name);
    return fail(err, ERR_INVALID, "%s has no argument '%.60s'. It takes %s",
                json_text_at(tool, "name"), unknown, known.size ? buf_text(&known) : "none");
}

bool mcp_check_arguments(const json_t *tool, json_t *given, json_t **out, struct error *err)
{
    const json_t *input = json_object_get(tool, "inputSchema");
    json_t *properties = json_object_get(input, "properties");
    json_auto_t *taken = json_object();
    const char *name = NULL;
    json_t *member = NULL;
    json_object_foreach (given, name, member)
        if (!json_object_get(properties, name))
            return refuse_unknown(tool, properties, name, err);
    json_object_foreach (properties, name, member) {
        json_t *value = json_object_get(given, name);
        if (!value || json_is_null(value))
            value = json_object_get(member, "default");
        if (value && !take(member, name, value, taken, err))
            return false;
    }
    const json_t *required = json_object_get(input, "required");
    for (size_t i = 0; i < json_array_size(required); i++) {
        name = json_string_value(json_array_get(required, i));
        if (!json_object_get(taken, name))
            return fail(err, ERR_INVALID, "%s needs the argument '%s'", json_text_at(tool, "name"),
                        name);
    }
    *out = json_incref(taken);
    return true;
}
