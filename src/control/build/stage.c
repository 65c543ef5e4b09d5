/* A stage's settings, and the steps that change only those. No I/O. */
#include "base/text.h"
#include "control/build/work.h"
#include "image/plan/plan.h"
#include "image/plan/word.h"

enum {
    STAGE_VARIABLES_MAX = 1024,
    STAGE_VARIABLES_MAX_SIZE = 256 * KIB,
    SETTING_MAX_SIZE = 4 * KIB,
};

void stage_free(struct stage *stage)
{
    names_free(&stage->layers);
    json_decref(stage->config);
    json_decref(stage->args);
}

void stage_begin(struct stage *stage, const char *origin, const json_t *config)
{
    static const char *const inherited[] = {"user", "workdir", "env",       "entrypoint",
                                            "cmd",  "start",   "resources", "shell"};
    *stage = (struct stage){
        .config = json_pack("{s{}}", "env"), .args = json_object(), .inherits_cmd = true};
    text_copy(stage->origin, DIGEST_SIZE, origin);
    text_copy(stage->state, DIGEST_SIZE, origin);
    for (size_t i = 0; i < COUNT_OF(inherited); i++) {
        const json_t *value = json_object_get(config, inherited[i]);
        if (value && !json_is_null(value))
            json_object_set_new(stage->config, inherited[i], json_deep_copy(value));
    }
}

void stage_copy(struct stage *stage, const struct stage *from)
{
    stage_begin(stage, from->origin, from->config);
    json_object_update(stage->args, from->args);
    for (size_t i = 0; i < from->layers.count; i++)
        stage_add_layer(stage, from->layers.name[i]);
}

void stage_add_layer(struct stage *stage, const char *digest)
{
    autofree char *chain = must_format("%s %s", stage->state, digest);
    digest_bytes(stage->state, text_slice(chain));
    names_add(&stage->layers, digest);
}

json_t *stage_variables(const struct stage *stage)
{
    json_t *variables = json_copy(json_object_get(stage->config, "env"));
    json_object_update(variables, stage->args);
    return variables;
}

json_t *stage_command(const struct stage *stage, const json_t *step)
{
    json_t *argv = json_object_get(step, "argv");
    json_t *shell = json_object_get(stage->config, "shell");
    if (!json_is_true(json_object_get(step, "in_shell")))
        return json_copy(argv);
    json_t *command =
        json_array_size(shell) ? json_copy(shell) : json_pack("[ss]", "/bin/sh", "-c");
    json_array_extend(command, argv);
    return command;
}

bool stage_expand(const struct stage *stage, const char *word, json_t **out, struct error *err)
{
    json_auto_t *variables = stage_variables(stage);
    if (!json_object_get(variables, "PATH"))
        json_object_set_new(variables, "PATH", json_string(GUEST_DEFAULT_PATH));
    autobuf struct buf text = {0};
    if (!word_expand(&text, word, variables, err))
        return false;
    *out = json_repaired_string(buf_slice(&text));
    return true;
}

const char *stage_setting(const struct stage *stage, const char *name)
{
    const char *text = json_text_at(stage->config, name);
    return text && text[0] ? text : NULL;
}

static bool check_variables(const json_t *variables, struct error *err)
{
    return (json_object_size(variables) <= STAGE_VARIABLES_MAX &&
            json_dumpb(variables, NULL, 0, JSON_COMPACT) <= STAGE_VARIABLES_MAX_SIZE) ||
           fail(err, ERR_LIMIT, "a template has at most %d variables, of %zu KiB together",
                STAGE_VARIABLES_MAX, STAGE_VARIABLES_MAX_SIZE / KIB);
}

static bool set_variables(const struct stage *stage, json_t *to, json_t *words, struct error *err)
{
    json_auto_t *values = json_object();
    const char *name = NULL;
    json_t *word = NULL;
    json_object_foreach (words, name, word) {
        json_t *value = NULL;
        if (!stage_expand(stage, json_string_value(word), &value, err))
            return false;
        json_object_set_new(values, name, value);
        if (!check_variables(values, err))
            return false;
    }
    /* Of an env and an arg of one name, the later counts. */
    json_object_foreach (words, name, word)
        json_object_del(stage->args, name);
    json_object_update(to, values);
    json_auto_t *all = stage_variables(stage);
    return check_variables(all, err);
}

static bool set_argument(struct stage *stage, const json_t *step, struct error *err)
{
    json_t *value = json_object_get(step, "value");
    json_auto_t *words = value ? json_pack("{sO}", json_text_at(step, "name"), value) : NULL;
    return set_variables(stage, stage->args, words, err);
}

/* By its text alone, as Docker does. */
static json_t *join_path(const char *folder, const char *path)
{
    autofree char *whole = must_format("%s/%s", path[0] == '/' || !folder ? "" : folder, path);
    autobuf struct buf clean = {0};
    char *rest = NULL;
    for (char *part = strtok_r(whole, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (text_equal(part, ".."))
            while (clean.size && clean.data[--clean.size] != '/')
                continue;
        else if (!text_equal(part, "."))
            buf_printf(&clean, "/%s", part);
    }
    return clean.size ? json_repaired_string(buf_slice(&clean)) : json_string("/");
}

static bool set_text(struct stage *stage, const char *name, const char *word, struct error *err)
{
    json_auto_t *value = NULL;
    if (!stage_expand(stage, word, &value, err))
        return false;
    if (!json_string_length(value))
        return fail(err, ERR_INVALID, "the %s comes to nothing", name);
    json_object_set_new(stage->config, name,
                        text_equal(name, "workdir")
                            ? join_path(stage_setting(stage, name), json_string_value(value))
                            : json_incref(value));
    return json_string_length(json_object_get(stage->config, name)) < SETTING_MAX_SIZE ||
           fail(err, ERR_LIMIT, "the %s is longer than %d bytes", name, SETTING_MAX_SIZE - 1);
}

/* A copy, with the stage's user and folder unless it names its own. */
static json_t *place_command(const struct stage *stage, const json_t *command)
{
    json_t *placed = json_deep_copy(command);
    json_object_update_missing_new(placed,
                                   json_pack("{ss* ss*}", "user", stage_setting(stage, "user"),
                                             "cwd", stage_setting(stage, "workdir")));
    return placed;
}

static void add_image_command(const struct stage *stage, json_t *apps)
{
    json_auto_t *argv = json_array();
    json_array_extend(argv, json_object_get(stage->config, "entrypoint"));
    json_array_extend(argv, json_object_get(stage->config, "cmd"));
    const char *folder = stage_setting(stage, "workdir");
    json_auto_t *app = json_pack("{sO ss}", "argv", argv, "cwd", folder ? folder : "/");
    if (json_array_size(argv))
        json_array_append_new(apps, place_command(stage, app));
}

static void set_start(struct stage *stage, const json_t *step)
{
    const json_t *given = json_object_get(step, "apps");
    json_auto_t *apps = json_array();
    for (size_t i = 0; i < json_array_size(given); i++)
        json_array_append_new(apps, place_command(stage, json_array_get(given, i)));
    if (json_is_true(json_object_get(step, "image_command")))
        add_image_command(stage, apps);
    json_t *argv = json_object_get(step, "ready");
    json_auto_t *ready = argv ? json_pack("{sO}", "argv", argv) : NULL;
    json_int_t timeout_ms = json_integer_value(json_object_get(step, "timeout_ms"));
    json_object_del(stage->config, "start");
    if (ready || json_array_size(apps))
        json_object_set_new(stage->config, "start",
                            json_pack("{sO so? sI}", "apps", apps, "ready",
                                      ready ? place_command(stage, ready) : NULL, "timeout_ms",
                                      timeout_ms ? timeout_ms : READY_DEFAULT_MS));
}

bool stage_configure(struct stage *stage, const json_t *step, struct error *err)
{
    switch (plan_verb_of(step)) {
    case PLAN_ENV:
        return set_variables(stage, json_object_get(stage->config, "env"),
                             json_object_get(step, "vars"), err);
    case PLAN_ARG:
        return set_argument(stage, step, err);
    case PLAN_WORKDIR:
        return set_text(stage, "workdir", json_text_at(step, "path"), err);
    case PLAN_USER:
        return set_text(stage, "user", json_text_at(step, "user"), err);
    case PLAN_SHELL:
        json_object_set(stage->config, "shell", json_object_get(step, "argv"));
        return true;
    case PLAN_ENTRYPOINT:
        json_object_set_new(stage->config, "entrypoint", stage_command(stage, step));
        if (stage->inherits_cmd)
            json_object_del(stage->config, "cmd");
        return true;
    case PLAN_CMD:
        json_object_set_new(stage->config, "cmd", stage_command(stage, step));
        stage->inherits_cmd = false;
        return true;
    case PLAN_START:
        set_start(stage, step);
        return true;
    default:
        return fail(err, ERR_UNSUPPORTED, "this step needs a newer Airlock");
    }
}
