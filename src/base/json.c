#include "base/json.h"

#include "base/bom.h"
#include "base/file.h"
#include "base/text.h"

enum {
    JSON_FILE_MAX_SIZE = MIB
};

bool json_parse(struct slice text, json_t **out, struct error *err)
{
    size_t skip = bom_size(text);
    json_error_t problem;
    *out = json_loadb(text.size ? (const char *)text.data + skip : "", text.size - skip,
                      JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    return *out || fail(err, ERR_INVALID, "invalid JSON at line %d, column %d: %s", problem.line,
                        problem.column, problem.text);
}

static int append_piece(const char *piece, size_t size, void *out)
{
    buf_append(out, piece, size);
    return 0;
}

void json_append(struct buf *out, const json_t *value)
{
    json_dump_callback(value, append_piece, out, JSON_COMPACT | JSON_ENCODE_ANY);
}

void json_append_secret(struct buf *out, const json_t *value)
{
    buf_reserve(out, json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY));
    json_append(out, value);
}

json_t *json_repaired_string(struct slice bytes)
{
    autobuf struct buf repaired = {0};
    utf8_repair(&repaired, bytes);
    return json_stringn_nocheck(buf_text(&repaired), repaired.size);
}

bool json_is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

const char *json_text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

const char **json_text_list(const json_t *array)
{
    const char **list = (const char **)must_alloc((json_array_size(array) + 1) * sizeof(*list));
    for (size_t i = 0; i < json_array_size(array); i++)
        list[i] = json_string_value(json_array_get(array, i));
    return list;
}

void json_add_assignments(json_t *array, const json_t *object)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, key, value)
        if (json_is_string(value))
            json_array_append_new(array, json_sprintf("%s=%s", key, json_string_value(value)));
}

bool json_read_file(int dir, const char *name, int format, json_t **out, struct error *err)
{
    autobuf struct buf text = {0};
    json_auto_t *value = NULL;
    if (!file_read(dir, name, JSON_FILE_MAX_SIZE, &text, err))
        return false;
    if (!json_parse(buf_slice(&text), &value, err))
        return fail_wrap(err, "%s is damaged", name);
    json_int_t found = json_integer_value(json_object_get(value, "format"));
    if (found < 1)
        return fail(err, ERR_INVALID, "%s is damaged: it names no format", name);
    if (found > format)
        return fail(err, ERR_PRECONDITION, "%s has format %lld, which needs a newer Airlock", name,
                    found);
    *out = json_incref(value);
    return true;
}

bool json_write_file(int dir, const char *name, const json_t *value, struct error *err)
{
    autobuf struct buf text = {0};
    json_append(&text, value);
    buf_append_text(&text, "\n");
    return file_replace(dir, name, buf_slice(&text), 0644, err);
}
