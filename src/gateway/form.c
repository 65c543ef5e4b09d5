#include "gateway/form.h"

#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

json_t *form_refuse(struct parser *parser, int kind, const char *format, ...)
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

char *form_enter(struct parser *parser, const char *key)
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
        return form_refuse(parser, BAD_SHAPE, "must be an array");
    if (json_array_size(value) > field->max_items)
        return form_refuse(parser, BAD_VALUE, "may have at most %zu items", field->max_items);
    if (!json_array_size(value) && !field->may_be_empty)
        return form_refuse(parser, BAD_VALUE, "must not be empty");
    json_auto_t *array = json_array();
    for (size_t i = 0; i < json_array_size(value); i++) {
        char index[24];
        text_format(index, sizeof(index), "[%zu]", i);
        char *end = form_enter(parser, index);
        json_auto_t *item = field->form(parser, json_array_get(value, i));
        if (!item)
            return NULL;
        if (field->keeps_repeats)
            json_array_append(array, item);
        else
            append_unique(array, item);
        *end = 0;
    }
    return json_incref(array);
}

json_t *form_object(struct parser *parser, const json_t *value, const struct field *fields)
{
    if (!json_is_object(value))
        return form_refuse(parser, BAD_SHAPE, "must be an object");
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach ((json_t *)value, key, member) {
        const struct field *field = fields;
        while (field->key && !text_equal(field->key, key))
            field++;
        if (!field->key) {
            form_enter(parser, key);
            return form_refuse(parser, BAD_SHAPE, "is not a known field");
        }
    }
    json_auto_t *object = json_object();
    for (const struct field *field = fields; field->key; field++) {
        char *end = form_enter(parser, field->key);
        member = json_object_get(value, field->key);
        if (member && !json_is_null(member)) {
            json_t *formed =
                field->max_items ? form_array(parser, member, field) : field->form(parser, member);
            if (json_object_set_new(object, field->key, formed))
                return NULL;
        } else if (field->need == REQUIRED ||
                   (field->need == REQUIRED_IF_WHOLE && !parser->fragment)) {
            return form_refuse(parser, BAD_SHAPE, "is required");
        }
        *end = 0;
    }
    return json_incref(object);
}

const char *form_text(struct parser *parser, const json_t *value)
{
    const char *text = json_string_value(value);
    if (!text)
        form_refuse(parser, BAD_SHAPE, "must be a string");
    else if (strlen(text) != json_string_length(value))
        form_refuse(parser, BAD_VALUE, "holds a NUL");
    else
        return text;
    return NULL;
}

json_t *form_choice(struct parser *parser, const json_t *value, const char *const choices[])
{
    const char *text = form_text(parser, value);
    if (!text)
        return NULL;
    autobuf struct buf listed = {0};
    for (size_t i = 0; choices[i]; i++) {
        if (text_equal(text, choices[i]))
            return json_string(text);
        buf_printf(&listed, "%s%s", !i ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return form_refuse(parser, BAD_SHAPE, "must be %s", buf_text(&listed));
}

json_t *form_line(struct parser *parser, const json_t *value, size_t max_size)
{
    const char *text = form_text(parser, value);
    if (!text)
        return NULL;
    if (!*text || strlen(text) > max_size)
        return form_refuse(parser, BAD_VALUE, "must have 1 to %zu bytes", max_size);
    for (const char *at = text; *at; at++)
        if (iscntrl((unsigned char)*at))
            return form_refuse(parser, BAD_VALUE, "holds a control character");
    return json_string(text);
}
