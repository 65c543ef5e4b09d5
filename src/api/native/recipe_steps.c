#include "api/native/recipe_steps.h"

#include "api/fields.h"
#include "api/native/recipe.h"
#include "api/plan_parts.h"
#include "base/json.h"
#include "base/text.h"

#include <sys/stat.h>

/* By number, so that an image needs no list of users. */
#define ROOT "0"
#define BROWSERS_VARIABLE "PLAYWRIGHT_BROWSERS_PATH"

enum {
    PART_MAX_FIELDS = 5
};

/* Names reach these scripts as arguments, and never as part of their text. */
#define APT_SCRIPT                                                                                 \
    "export DEBIAN_FRONTEND=noninteractive; apt-get update -o APT::Update::Error-Mode=any && "     \
    "apt-get install -y --no-install-recommends \"$@\" && apt-get clean && "                       \
    "rm -rf /var/lib/apt/lists/*"
#define PIP_SCRIPT                                                                                 \
    "export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore "                              \
    "PIP_DISABLE_PIP_VERSION_CHECK=1; exec python3 -m pip install --no-cache-dir \"$@\""
#define NPM_SCRIPT(flags)                                                                          \
    "cache=$(mktemp -d) && npm install " flags "--no-audit --no-fund --no-update-notifier "        \
    "--cache \"$cache\" \"$@\" && rm -rf \"$cache\""
#define PLAYWRIGHT_SCRIPT                                                                          \
    "set -- install --with-deps \"$@\"; PATH=$PATH:$PWD/node_modules/.bin; "                       \
    "command -v playwright >/dev/null && exec playwright \"$@\"; "                                 \
    "echo 'playwright is missing: install it with pip or npm in an earlier step' >&2; exit 127"

typedef bool part_reader(struct recipe_draft *draft, json_t *body, struct problem *problem);

struct part_kind {
    const char *key;
    part_reader *read;
    const char *fields[PART_MAX_FIELDS + 1];
};

/* Takes over `fields`. Returns true. */
static bool add(struct recipe_draft *draft, const char *verb, const char *name, const char *detail,
                json_t *fields)
{
    json_t *step = json_pack("{ss so}", "do", verb, "label", step_label(name, detail));
    json_object_update_new(step, fields);
    json_array_append_new(draft->steps, step);
    return true;
}

static bool need_text(const json_t *body, const char *name, const char **out,
                      struct problem *problem)
{
    *out = "";
    return field_required_text(body, name, out, problem) &&
           (**out || reject(problem, STATUS_BAD_REQUEST, "%s is empty", name));
}

static bool need_digest(const json_t *body, char out[DIGEST_SIZE], struct problem *problem)
{
    const char *text = NULL;
    return need_text(body, "blob_sha256", &text, problem) &&
           (parse_blob_digest(text, out) ||
            reject(problem, STATUS_BAD_REQUEST, "blob_sha256 must be 64 hex digits"));
}

static void append_spaced(struct buf *out, const char *text)
{
    buf_printf(out, "%s%s", out->size ? " " : "", text);
}

static void append_list(struct buf *out, const json_t *texts)
{
    for (size_t i = 0; i < json_array_size(texts); i++)
        append_spaced(out, json_string_value(json_array_get(texts, i)));
}

/* Shell text, or arguments. `*argv` is a new array. */
static bool need_command(const json_t *body, const char *name, json_t **argv, struct buf *shown,
                         struct problem *problem)
{
    const char *text = NULL;
    json_t *list = NULL;
    if (!json_is_array(field_at(body, name))) {
        if (!need_text(body, name, &text, problem))
            return false;
        append_spaced(shown, text);
        return (*argv = shell_argv(text, false)) != NULL;
    }
    if (!field_text_list(body, name, &list, problem))
        return false;
    append_list(shown, list);
    *argv = json_incref(list);
    return json_array_size(list) || reject(problem, STATUS_BAD_REQUEST, "%s is empty", name);
}

static bool from_template(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    const char *base = NULL;
    return need_text(body, "base", &base, problem) &&
           add(draft, "from", "from_template", base, json_pack("{ss}", "template", base));
}

static bool from_oci(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    const char *image = NULL;
    return need_text(body, "image", &image, problem) &&
           add(draft, "from", "from_oci", image, json_pack("{ss}", "image", image));
}

static bool from_archive(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    char digest[DIGEST_SIZE];
    const char *image = NULL;
    return need_digest(body, digest, problem) && field_text(body, "image", &image, problem) &&
           add(draft, "from", "from_archive", digest,
               json_pack("{ss ss*}", "archive", digest, "pick", image));
}

static bool from_scratch(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    (void)body, (void)problem;
    return add(draft, "from", "from_scratch", "", json_object());
}

static bool add_run(struct recipe_draft *draft, const json_t *body, const char *name,
                    const struct buf *shown, json_t *argv, struct problem *problem)
{
    const char *user = "";
    return field_text(body, "user", &user, problem) &&
           add(draft, "run", name, buf_text(shown),
               json_pack("{sO so}", "argv", argv, "user", literal_word(user[0] ? user : ROOT)));
}

static bool run(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    json_auto_t *argv = NULL;
    autobuf struct buf shown = {0};
    return need_command(body, "command", &argv, &shown, problem) &&
           add_run(draft, body, "run", &shown, argv, problem);
}

static bool env(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    json_t *vars = NULL, *value = NULL;
    if (!field_required(body, "vars", problem) || !field_text_map(body, "vars", &vars, problem))
        return false;
    json_auto_t *words = json_object();
    autobuf struct buf shown = {0};
    const char *name = NULL;
    json_object_foreach (vars, name, value) {
        if (!json_is_text(value))
            return reject(problem, STATUS_BAD_REQUEST, "a value in vars holds a NUL");
        json_object_set_new(words, name, literal_word(json_string_value(value)));
        append_spaced(&shown, name);
    }
    return !json_object_size(words) ||
           add(draft, "env", "env", buf_text(&shown), json_pack("{sO}", "vars", words));
}

static bool take_mode(const json_t *body, json_t *step, struct problem *problem)
{
    const json_t *given = field_at(body, "mode");
    json_int_t mode = json_is_integer(given) ? json_integer_value(given) : -1;
    if (!given)
        return true;
    if (json_is_string(given) ? !parse_octal_mode(json_string_value(given), &mode)
                              : mode < 0 || mode > ALLPERMS)
        return reject(problem, STATUS_BAD_REQUEST,
                      "mode must be octal in a string, such as \"755\", or that number: 493");
    json_object_set_new(step, "mode", json_integer(mode));
    return true;
}

static bool copy(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    const char *dest = NULL, *bytes = NULL, *owner = "";
    char digest[DIGEST_SIZE];
    if (!need_text(body, "dest", &dest, problem) || !field_text(body, "owner", &owner, problem) ||
        !field_text(body, "inline_bytes_base64", &bytes, problem))
        return false;
    if (!bytes == !field_at(body, "blob_sha256"))
        return reject(problem, STATUS_BAD_SHAPE, "give either inline_bytes_base64 or blob_sha256");
    const char *slash = strrchr(dest, '/');
    const char *name = slash ? slash + 1 : dest;
    if (!name[0] || text_equal(name, ".") || text_equal(name, ".."))
        return reject(problem, STATUS_BAD_REQUEST, "dest must end in the file's name");
    if (!bytes && !need_digest(body, digest, problem))
        return false;
    json_auto_t *step = json_pack("{so ss ss so*}", "dest", literal_word(dest), "name", name,
                                  bytes ? "base64" : "file", bytes ? bytes : digest, "owner",
                                  owner[0] ? literal_word(owner) : NULL);
    return take_mode(body, step, problem) && add(draft, "copy", "copy", dest, json_incref(step));
}

static bool take_names(const json_t *body, const char *field, json_t **out, struct problem *problem)
{
    if (!field_text_list(body, field, out, problem))
        return false;
    for (size_t i = 0; i < json_array_size(*out); i++) {
        const char *name = json_string_value(json_array_get(*out, i));
        if (!name[0] || name[0] == '-')
            return reject(problem, STATUS_BAD_REQUEST, "%s[%zu] must be a name, not %s", field, i,
                          name[0] ? "an option" : "empty");
    }
    return true;
}

/* Runs `script` with the two lists, which may be NULL, as its arguments. */
static bool add_script(struct recipe_draft *draft, const json_t *body, const char *name,
                       const char *script, json_t *options, json_t *names, struct problem *problem)
{
    json_auto_t *argv = json_pack("[ssss]", "/bin/sh", "-c", script, "sh");
    autobuf struct buf shown = {0};
    json_array_extend(argv, options);
    json_array_extend(argv, names);
    append_list(&shown, names);
    return add_run(draft, body, name, &shown, argv, problem);
}

static bool package_install(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    static const char *const managers[] = {"apt", "pip", "npm", "npm_global", NULL};
    static const char *const scripts[] = {APT_SCRIPT, PIP_SCRIPT, NPM_SCRIPT(""),
                                          NPM_SCRIPT("--global ")};
    json_t *packages = NULL, *options = NULL;
    int manager = 0;
    if (!field_required(body, "manager", problem) ||
        !field_choice(body, "manager", managers, &manager, problem) ||
        !take_names(body, "packages", &packages, problem) ||
        !field_text_list(body, "extra_args", &options, problem))
        return false;
    if (!json_array_size(packages) && !json_array_size(options))
        return reject(problem, STATUS_BAD_REQUEST, "packages is empty");
    autofree char *name = must_format("package_install %s", managers[manager]);
    return add_script(draft, body, name, scripts[manager], options, packages, problem);
}

static bool playwright_install(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    json_t *browsers = NULL;
    /* Playwright's own choice is in the home of root, who installs them. */
    return take_names(body, "browsers", &browsers, problem) &&
           add(draft, "env", "env", BROWSERS_VARIABLE,
               json_pack("{s{ss}}", "vars", BROWSERS_VARIABLE,
                         "${" BROWSERS_VARIABLE ":-/opt/ms-playwright}")) &&
           add_script(draft, body, "playwright_install", PLAYWRIGHT_SCRIPT, NULL, browsers,
                      problem);
}

static bool workdir(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    const char *path = NULL;
    return need_text(body, "path", &path, problem) &&
           add(draft, "workdir", "workdir", path, json_pack("{so}", "path", literal_word(path)));
}

static bool user(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    const char *name = NULL;
    return need_text(body, "name", &name, problem) &&
           add(draft, "user", "user", name, json_pack("{so}", "user", literal_word(name)));
}

static bool take_app(json_t *app, json_t *apps, struct buf *shown, struct problem *problem)
{
    static const char *const fields[] = {"name", "command", "user", "cwd", "env", NULL};
    const char *name = "", *owner = "", *cwd = "";
    json_t *variables = NULL;
    json_auto_t *argv = NULL;
    autobuf struct buf command = {0};
    if (!fields_only(app, "an app", fields, problem) || !field_text(app, "name", &name, problem) ||
        !need_command(app, "command", &argv, &command, problem) ||
        !field_text(app, "user", &owner, problem) || !field_text(app, "cwd", &cwd, problem) ||
        !field_text_map(app, "env", &variables, problem))
        return false;
    buf_printf(shown, "%s%s", shown->size ? ", " : "", name[0] ? name : buf_text(&command));
    json_array_append_new(apps, json_pack("{sO ss* ss* sO*}", "argv", argv, "user",
                                          owner[0] ? owner : NULL, "cwd", cwd[0] ? cwd : NULL,
                                          "env", variables));
    return true;
}

static bool take_readiness(const json_t *body, json_t *step, struct problem *problem)
{
    json_auto_t *argv = NULL;
    autobuf struct buf shown = {0};
    uint64_t timeout_ms = 0;
    if (!field_duration(body, "ready_timeout", &timeout_ms, problem))
        return false;
    if (!field_at(body, "ready"))
        return !timeout_ms || reject(problem, STATUS_BAD_REQUEST, "ready_timeout needs ready");
    if (timeout_ms > READY_MAX_MS)
        return reject(problem, STATUS_BAD_REQUEST, "ready_timeout is at most %ds",
                      READY_MAX_MS / 1000);
    if (!need_command(body, "ready", &argv, &shown, problem))
        return false;
    json_object_set(step, "ready", argv);
    if (timeout_ms)
        json_object_set_new(step, "timeout_ms", json_integer((json_int_t)timeout_ms));
    return true;
}

static bool set_runtime(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    json_t *given = NULL;
    bool image_command = false;
    if (!field_value(body, "apps", JSON_ARRAY, &given, problem) ||
        !field_flag(body, "image_command", &image_command, problem))
        return false;
    if (json_array_size(given) + image_command > PLAN_MAX_APPS)
        return reject(problem, STATUS_BAD_REQUEST, "there can be at most %d apps", PLAN_MAX_APPS);
    json_auto_t *apps = json_array();
    autobuf struct buf shown = {0};
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!take_app(json_array_get(given, i), apps, &shown, problem))
            return fail_wrap(&problem->why.error, "apps[%zu]", i);
    json_auto_t *step = json_pack("{sO* so*}", "apps", json_array_size(apps) ? apps : NULL,
                                  "image_command", image_command ? json_true() : NULL);
    draft->has_runtime = true;
    return take_readiness(body, step, problem) &&
           add(draft, "start", "set_runtime", buf_text(&shown), json_incref(step));
}

/* A plan's start comes last, so this one waits for the end. */
static bool clear_runtime(struct recipe_draft *draft, json_t *body, struct problem *problem)
{
    (void)body, (void)problem;
    draft->clears_runtime = true;
    return true;
}

static const struct part_kind origin_kinds[] = {
    {"from_template", from_template, {"base"}},
    {"from_oci", from_oci, {"image"}},
    {"from_archive", from_archive, {"blob_sha256", "image"}},
    {"from_scratch", from_scratch},
    {0},
};

static const struct part_kind step_kinds[] = {
    {"run", run, {"command", "user"}},
    {"env", env, {"vars"}},
    {"copy", copy, {"dest", "inline_bytes_base64", "blob_sha256", "mode", "owner"}},
    {"package_install", package_install, {"manager", "packages", "extra_args", "user"}},
    {"playwright_install", playwright_install, {"browsers"}},
    {"workdir", workdir, {"path"}},
    {"user", user, {"name"}},
    {"set_runtime", set_runtime, {"apps", "image_command", "ready", "ready_timeout"}},
    {"clear_runtime", clear_runtime},
    {0},
};

/* The one key that is not null, with its value; a bare string is a key with no fields. */
static const char *key_of(json_t *part, json_t **body)
{
    const char *key = NULL, *found = json_string_value(part);
    json_t *value = NULL;
    if (found)
        return json_is_text(part) ? found : NULL;
    json_object_foreach (part, key, value) {
        if (json_is_null(value))
            continue;
        if (found)
            return NULL;
        found = key;
        *body = value;
    }
    return found;
}

static bool add_part(struct recipe_draft *draft, json_t *part, const struct part_kind *kinds,
                     struct problem *problem)
{
    json_auto_t *nothing = json_object();
    json_t *body = nothing;
    const char *key = key_of(part, &body);
    autobuf struct buf keys = {0};
    for (const struct part_kind *kind = kinds; kind->key; kind++) {
        if (key && text_equal(key, kind->key))
            return fields_only(body, key, kind->fields, problem) &&
                   (kind->read(draft, body, problem) || fail_wrap(&problem->why.error, "%s", key));
        buf_printf(&keys, "%s%s", keys.size ? ", " : "", kind->key);
    }
    return reject(problem, STATUS_BAD_SHAPE, "it must be an object with exactly one of %s",
                  buf_text(&keys));
}

bool recipe_add_origin(struct recipe_draft *draft, json_t *origin, struct problem *problem)
{
    return add_part(draft, origin, origin_kinds, problem);
}

bool recipe_add_step(struct recipe_draft *draft, json_t *step, struct problem *problem)
{
    return draft->has_runtime
               ? reject(problem, STATUS_BAD_REQUEST, "no step can follow set_runtime")
               : add_part(draft, step, step_kinds, problem);
}
