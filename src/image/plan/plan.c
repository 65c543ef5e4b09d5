#include "image/plan/plan.h"

#include "base/base64.h"
#include "base/digest.h"
#include "base/text.h"

enum {
    SOURCE_MAX = 64,
    NAME_MAX_SIZE = 255,
    MODE_MAX = 07777,
};

enum shape {
    SHAPE_TEXT,
    SHAPE_FILLED_TEXT,
    SHAPE_FLAG,
    SHAPE_NUMBER, /* from 0 to 2^31 - 1 */
    SHAPE_BLOB,
    SHAPE_TEXT_LIST,
    SHAPE_COMMAND, /* a list of text that names a program */
    SHAPE_VARIABLES,
    SHAPE_OBJECT,
    SHAPE_ARRAY,
};

struct field {
    const char *name;
    enum shape shape;
    bool required;
};

static const char *const shape_names[] = {
    [SHAPE_TEXT] = "a string without NUL",
    [SHAPE_FILLED_TEXT] = "a string that is not empty, without NUL",
    [SHAPE_FLAG] = "true or false",
    [SHAPE_NUMBER] = "a whole number from 0 to 2147483647",
    [SHAPE_BLOB] = "a SHA-256 in 64 lower-case hex digits",
    [SHAPE_TEXT_LIST] = "an array of strings without NUL",
    [SHAPE_COMMAND] = "an array of strings without NUL, which starts with a program",
    [SHAPE_VARIABLES] = "an object of strings without NUL, with no '=' in a name",
    [SHAPE_OBJECT] = "an object",
    [SHAPE_ARRAY] = "an array",
};

#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})

static const struct field common_fields[] = {
    {"do", SHAPE_TEXT, true},
    {"label", SHAPE_TEXT},
    {"line", SHAPE_NUMBER},
    {"force", SHAPE_FLAG},
    {0},
};

static const struct {
    const char *name;
    const struct field *fields;
} verbs[PLAN_VERB_COUNT] = {
    [PLAN_FROM] = {"from", FIELDS({"image", SHAPE_FILLED_TEXT}, {"template", SHAPE_FILLED_TEXT},
                                  {"archive", SHAPE_BLOB}, {"pick", SHAPE_FILLED_TEXT},
                                  {"stage", SHAPE_NUMBER})},
    [PLAN_RUN] = {"run", FIELDS({"argv", SHAPE_COMMAND, true}, {"in_shell", SHAPE_FLAG},
                                {"user", SHAPE_TEXT})},
    [PLAN_COPY] = {"copy", FIELDS({"dest", SHAPE_FILLED_TEXT, true}, {"owner", SHAPE_TEXT},
                                  {"mode", SHAPE_NUMBER}, {"archive", SHAPE_BLOB},
                                  {"sources", SHAPE_TEXT_LIST}, {"keep_owners", SHAPE_FLAG},
                                  {"stage", SHAPE_NUMBER}, {"name", SHAPE_FILLED_TEXT},
                                  {"file", SHAPE_BLOB}, {"base64", SHAPE_TEXT},
                                  {"text", SHAPE_TEXT}, {"touch", SHAPE_FLAG})},
    [PLAN_ENV] = {"env", FIELDS({"vars", SHAPE_VARIABLES, true})},
    [PLAN_ARG] = {"arg", FIELDS({"name", SHAPE_FILLED_TEXT, true}, {"value", SHAPE_TEXT})},
    [PLAN_WORKDIR] = {"workdir", FIELDS({"path", SHAPE_FILLED_TEXT, true})},
    [PLAN_USER] = {"user", FIELDS({"user", SHAPE_FILLED_TEXT, true})},
    [PLAN_ENTRYPOINT] = {"entrypoint",
                         FIELDS({"argv", SHAPE_TEXT_LIST, true}, {"in_shell", SHAPE_FLAG})},
    [PLAN_CMD] = {"cmd", FIELDS({"argv", SHAPE_TEXT_LIST, true}, {"in_shell", SHAPE_FLAG})},
    [PLAN_START] = {"start", FIELDS({"apps", SHAPE_ARRAY}, {"image_command", SHAPE_FLAG},
                                    {"ready", SHAPE_COMMAND}, {"timeout_ms", SHAPE_NUMBER})},
    [PLAN_SHELL] = {"shell", FIELDS({"argv", SHAPE_COMMAND, true})},
};

static bool is_text_list(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_text(json_array_get(value, i)))
            return false;
    return json_is_array(value);
}

static bool is_variable_name(const char *name)
{
    return name[0] && !strchr(name, '=');
}

static bool is_variables(const json_t *value)
{
    const char *name = NULL;
    json_t *each = NULL;
    json_object_foreach ((json_t *)value, name, each)
        if (!is_variable_name(name) || !json_is_text(each))
            return false;
    return json_is_object(value);
}

static bool has_shape(const json_t *value, enum shape shape)
{
    switch (shape) {
    case SHAPE_TEXT:
        return json_is_text(value);
    case SHAPE_FILLED_TEXT:
        return json_is_text(value) && json_string_length(value);
    case SHAPE_FLAG:
        return json_is_boolean(value);
    case SHAPE_NUMBER:
        return json_is_integer(value) && json_integer_value(value) >= 0 &&
               json_integer_value(value) <= INT32_MAX;
    case SHAPE_BLOB:
        return json_is_text(value) && digest_valid(json_string_value(value));
    case SHAPE_TEXT_LIST:
        return is_text_list(value);
    case SHAPE_COMMAND:
        return is_text_list(value) && json_string_length(json_array_get(value, 0));
    case SHAPE_VARIABLES:
        return is_variables(value);
    case SHAPE_OBJECT:
        return json_is_object(value);
    case SHAPE_ARRAY:
        return json_is_array(value);
    }
    return false;
}

static const struct field *find_field(const struct field *fields, const char *name)
{
    for (; fields && fields->name; fields++)
        if (text_equal(fields->name, name))
            return fields;
    return NULL;
}

/* `more` may be NULL. */
static bool check_fields(const json_t *object, const struct field *fields, const struct field *more,
                         struct error *err)
{
    if (!json_is_object(object))
        return fail(err, ERR_INVALID, "it must be an object");
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)object, name, value) {
        const struct field *field = find_field(fields, name);
        if (!field && !(field = find_field(more, name)))
            return fail(err, ERR_INVALID, "there is no field \"%.64s\" here", name);
        if (!has_shape(value, field->shape))
            return fail(err, ERR_INVALID, "%s must be %s", name, shape_names[field->shape]);
    }
    for (; fields->name; fields++)
        if (fields->required && !json_object_get(object, fields->name))
            return fail(err, ERR_INVALID, "%s is missing", fields->name);
    return true;
}

static int has(const json_t *step, const char *name)
{
    return json_object_get(step, name) != NULL;
}

static json_int_t number_at(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static bool check_stage(const json_t *step, size_t finished_stages, struct error *err)
{
    return !has(step, "stage") || (size_t)number_at(step, "stage") < finished_stages ||
           fail(err, ERR_INVALID, "stage must be the number of an earlier stage, from 0");
}

static bool check_from(const json_t *step, struct error *err)
{
    if (has(step, "image") + has(step, "template") + has(step, "archive") + has(step, "stage") > 1)
        return fail(err, ERR_INVALID, "give only one of image, template, archive and stage");
    return !has(step, "pick") || has(step, "archive") ||
           fail(err, ERR_INVALID, "pick goes only with archive");
}

static bool check_one_file(const json_t *step, struct error *err)
{
    const char *name = json_text_at(step, "name");
    const char *encoded = json_text_at(step, "base64");
    autobuf struct buf bytes = {0};
    if (!name || strchr(name, '/') || strlen(name) > NAME_MAX_SIZE || text_equal(name, ".") ||
        text_equal(name, "..") || has(step, "sources"))
        return fail(err, ERR_INVALID, "one file needs a name with no '/', and takes no sources");
    return !encoded || base64_decode(&bytes, text_slice(encoded)) ||
           fail(err, ERR_INVALID, "base64 must be standard and padded");
}

static bool check_copy(const json_t *step, struct error *err)
{
    int trees = has(step, "archive") + has(step, "stage");
    size_t sources = json_array_size(json_object_get(step, "sources"));
    if (trees + has(step, "file") + has(step, "base64") + has(step, "text") != 1)
        return fail(err, ERR_INVALID, "give exactly one of archive, stage, file, base64 and text");
    if (number_at(step, "mode") > MODE_MAX)
        return fail(err, ERR_INVALID, "mode must be at most %d, which is octal %o", MODE_MAX,
                    MODE_MAX);
    if (!trees)
        return check_one_file(step, err);
    return (sources && sources <= PLAN_MAX_SOURCES && !has(step, "name")) ||
           fail(err, ERR_INVALID, "an archive or a stage needs 1 to %d sources, and takes no name",
                PLAN_MAX_SOURCES);
}

static bool check_start(const json_t *step, bool is_last, struct error *err)
{
    const struct field *fields = FIELDS({"argv", SHAPE_COMMAND, true}, {"user", SHAPE_TEXT},
                                        {"cwd", SHAPE_TEXT}, {"env", SHAPE_VARIABLES});
    const json_t *apps = json_object_get(step, "apps");
    if (!is_last)
        return fail(err, ERR_INVALID, "start must be the last step");
    if (json_array_size(apps) + json_is_true(json_object_get(step, "image_command")) >
        PLAN_MAX_APPS)
        return fail(err, ERR_INVALID, "a template starts at most %d commands", PLAN_MAX_APPS);
    if (number_at(step, "timeout_ms") > READY_MAX_MS)
        return fail(err, ERR_INVALID, "the wait for readiness is at most %d s",
                    READY_MAX_MS / 1000);
    for (size_t i = 0; i < json_array_size(apps); i++)
        if (!check_fields(json_array_get(apps, i), fields, NULL, err))
            return fail_wrap(err, "apps[%zu]", i);
    return true;
}

enum plan_verb plan_verb_of(const json_t *step)
{
    const char *name = json_text_at(step, "do");
    int verb = 0;
    while (verb < PLAN_VERB_COUNT && !(name && text_equal(name, verbs[verb].name)))
        verb++;
    return verb;
}

/* `*stages` counts those that have begun. */
static bool check_step(const json_t *step, size_t *stages, bool is_last, struct error *err)
{
    enum plan_verb verb = plan_verb_of(step);
    if (verb == PLAN_VERB_COUNT)
        return fail(
            err, ERR_INVALID,
            "do must be from, run, copy, env, arg, workdir, user, shell, entrypoint, cmd or start");
    *stages += verb == PLAN_FROM;
    if (!*stages)
        return fail(err, ERR_INVALID, "the first step must be from");
    if (!check_fields(step, verbs[verb].fields, common_fields, err) ||
        !check_stage(step, *stages - 1, err))
        return false;
    if (json_string_length(json_object_get(step, "label")) > PLAN_LABEL_MAX)
        return fail(err, ERR_INVALID, "label is longer than %d bytes", PLAN_LABEL_MAX);
    switch (verb) {
    case PLAN_FROM:
        return check_from(step, err);
    case PLAN_COPY:
        return check_copy(step, err);
    case PLAN_ARG:
        return is_variable_name(json_text_at(step, "name")) ||
               fail(err, ERR_INVALID, "name must have no '='");
    case PLAN_START:
        return check_start(step, is_last, err);
    default:
        return true;
    }
}

bool plan_check(const json_t *plan, struct error *err)
{
    const json_t *resources = json_object_get(plan, "resources");
    const json_t *steps = json_object_get(plan, "steps");
    size_t count = json_array_size(steps);
    if (!check_fields(plan,
                      FIELDS({"source", SHAPE_FILLED_TEXT, true}, {"description", SHAPE_TEXT},
                             {"resources", SHAPE_OBJECT}, {"steps", SHAPE_ARRAY, true}),
                      NULL, err))
        return fail_wrap(err, "plan");
    if (resources && !check_fields(resources,
                                   FIELDS({"vcpu", SHAPE_NUMBER}, {"memory_mib", SHAPE_NUMBER},
                                          {"disk_mib", SHAPE_NUMBER}),
                                   NULL, err))
        return fail_wrap(err, "resources");
    if (strlen(json_text_at(plan, "source")) > SOURCE_MAX ||
        json_string_length(json_object_get(plan, "description")) > PLAN_DESCRIPTION_MAX)
        return fail(err, ERR_INVALID,
                    "a plan's source has at most %d bytes, and its description %d", SOURCE_MAX,
                    PLAN_DESCRIPTION_MAX);
    if (!count || count > PLAN_MAX_STEPS)
        return fail(err, ERR_INVALID, "a build has 1 to %d steps", PLAN_MAX_STEPS);
    size_t stages = 0;
    for (size_t i = 0; i < count; i++)
        if (!check_step(json_array_get(steps, i), &stages, i + 1 == count, err))
            return fail_wrap(err, "step %zu", i + 1);
    return true;
}
