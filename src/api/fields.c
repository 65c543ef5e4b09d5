#include "api/fields.h"

#include "api/duration.h"
#include "base/json.h"
#include "base/text.h"

json_t *field_at(const json_t *object, const char *name)
{
    const char *dot = strrchr(name, '.');
    json_t *value = json_object_get(object, dot ? dot + 1 : name);
    return json_is_null(value) ? NULL : value;
}

static bool wrong_type(const char *name, const char *expected, struct problem *problem)
{
    return reject_field(problem, STATUS_BAD_SHAPE, name, "%s must be %s", name, expected);
}

bool require_object(const json_t *body, struct problem *problem)
{
    return json_is_object(body) ||
           reject(problem, STATUS_BAD_SHAPE, "the body must be a JSON object");
}

bool field_required(const json_t *object, const char *name, struct problem *problem)
{
    return field_at(object, name) ||
           reject_field(problem, STATUS_BAD_SHAPE, name, "%s is required", name);
}

bool field_value(const json_t *object, const char *name, json_type type, json_t **out,
                 struct problem *problem)
{
    static const char *const type_names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string"};
    json_t *value = field_at(object, name);
    if (!value)
        return true;
    if (json_typeof(value) != type)
        return wrong_type(name, type_names[type], problem);
    *out = value;
    return true;
}

bool field_text(const json_t *object, const char *name, const char **out, struct problem *problem)
{
    json_t *value = NULL;
    if (!field_value(object, name, JSON_STRING, &value, problem))
        return false;
    if (!value)
        return true;
    *out = json_string_value(value);
    return json_is_text(value) ||
           reject_field(problem, STATUS_BAD_REQUEST, name, "%s holds a NUL", name);
}

bool field_required_text(const json_t *object, const char *name, const char **out,
                         struct problem *problem)
{
    return field_required(object, name, problem) && field_text(object, name, out, problem);
}

bool field_flag(const json_t *object, const char *name, bool *out, struct problem *problem)
{
    const json_t *value = field_at(object, name);
    if (!value)
        return true;
    *out = json_is_true(value);
    return json_is_boolean(value) || wrong_type(name, "true or false", problem);
}

bool field_integer(const json_t *object, const char *name, json_int_t *out, struct problem *problem)
{
    const json_t *value = field_at(object, name);
    if (!value)
        return true;
    *out = json_integer_value(value);
    return json_is_integer(value) || wrong_type(name, "an integer", problem);
}

bool field_text_list(const json_t *object, const char *name, json_t **out, struct problem *problem)
{
    if (!field_value(object, name, JSON_ARRAY, out, problem))
        return false;
    for (size_t i = 0; i < json_array_size(*out); i++)
        if (!json_is_string(json_array_get(*out, i)))
            return wrong_type(name, "an array of strings", problem);
    return true;
}

bool field_text_map(const json_t *object, const char *name, json_t **out, struct problem *problem)
{
    if (!field_value(object, name, JSON_OBJECT, out, problem))
        return false;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (*out, key, value)
        if (!json_is_string(value))
            return wrong_type(name, "an object of strings", problem);
    return true;
}

bool field_duration(const json_t *object, const char *name, uint64_t *out_ms,
                    struct problem *problem)
{
    const char *text = NULL;
    struct error err;
    if (!field_text(object, name, &text, problem))
        return wrong_type(name, "a duration in a string, such as \"90s\"", problem);
    return !text || duration_parse(text, out_ms, &err) ||
           reject_field(problem, STATUS_BAD_SHAPE, name, "%s: %s", name, err.text);
}

bool field_period(const json_t *object, const char *name, int64_t *out_ms, struct problem *problem)
{
    uint64_t ms = (uint64_t)*out_ms;
    bool valid = field_duration(object, name, &ms, problem);
    *out_ms = (int64_t)ms;
    return valid;
}

bool field_seconds(const json_t *object, const char *name, int64_t *out_ms, struct problem *problem)
{
    return field_period(object, name, out_ms, problem) &&
           ((*out_ms % 1000 == 0 && *out_ms / 1000 <= UINT32_MAX) ||
            reject_field(problem, STATUS_BAD_REQUEST, name, "%s must be whole seconds, up to %u",
                         name, UINT32_MAX));
}

bool field_amount(const json_t *object, const char *name, uint32_t *out, struct problem *problem)
{
    json_int_t amount = 0;
    if (!field_integer(object, name, &amount, problem))
        return false;
    if (field_at(object, name))
        *out = amount > 0 && amount < UINT32_MAX ? (uint32_t)amount : UINT32_MAX;
    return true;
}

bool fields_only(json_t *object, const char *label, const char *const *fields,
                 struct problem *problem)
{
    size_t known = 0;
    autobuf struct buf list = {0};
    for (size_t i = 0; fields[i]; i++) {
        known += json_object_get(object, fields[i]) != NULL;
        buf_printf(&list, "%s%s", i ? ", " : "", fields[i]);
    }
    return (json_is_object(object) && json_object_size(object) == known) ||
           reject(problem, STATUS_BAD_SHAPE, "%s must be an object with no fields%s%s", label,
                  list.size ? " but " : "", buf_text(&list));
}

bool field_choice(const json_t *object, const char *name, const char *const *choices, int *out,
                  struct problem *problem)
{
    const char *text = NULL;
    bool is_text = field_text(object, name, &text, problem);
    if (is_text && !text)
        return true;
    autobuf struct buf expected = {0};
    for (int i = 0; choices[i]; i++) {
        if (is_text && text_equal(text, choices[i])) {
            *out = i;
            return true;
        }
        buf_printf(&expected, "%s%s", i ? ", " : "one of ", choices[i]);
    }
    return wrong_type(name, buf_text(&expected), problem);
}
