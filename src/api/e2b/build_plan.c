#include "api/e2b/build_plan.h"

#include "api/plan_parts.h"
#include "base/text.h"

#include <strings.h>

#define SOURCE "e2b"
#define DEFAULT_USER "user"
#define HASH_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"
/* In /proc/net, 0A is a TCP socket that listens and 07 a UDP one that is bound. */
#define PORT_CHECK                                                                                 \
    "for table in /proc/net/tcp* /proc/net/udp*; do while read -r _ here _ state _; do "           \
    "case $here/$state in *:$1/0A | *:$1/07) exit 0 ;; esac; done <$table; done; exit 1"

enum {
    READY_TIMEOUT_MS = 5 * 60 * 1000
};

/* Followed by a NUL. */
extern const char add_user_script_start[];

struct draft {
    const struct e2b_groundwork *groundwork;
    json_t *steps;
    const char *user; /* of the steps from here on */
    bool has_workdir;
    struct problem *problem;

    /* Of the client's step that is being read. */
    const json_t *step, *args;
    struct buf shown;
};

/* Returns the step of the plan, without its label; or NULL. */
typedef json_t *step_reader(struct draft *draft);

/* "" if there are fewer. */
static const char *argument(const struct draft *draft, size_t index)
{
    const char *text = json_string_value(json_array_get(draft->args, index));
    return text ? text : "";
}

/* Clients have removed a Dockerfile's quotes and escapes, and left its variables. A backslash is
 * plain, except before a $. */
static json_t *word_of(const char *text)
{
    autobuf struct buf word = {0};
    for (const char *at = text; *at; at++) {
        if (*at == '\\' && at[1] != '$')
            buf_append_text(&word, "\\");
        buf_append(&word, at, 1);
    }
    return json_string(buf_text(&word));
}

/* Until there is a work folder, commands start at their user's home, and so does a path. */
static json_t *path_of(const struct draft *draft, const char *path)
{
    if (draft->has_workdir || path[0] == '/' || path[0] == '$')
        return word_of(path);
    autofree char *user = must_strndup(draft->user, strcspn(draft->user, ":"));
    autofree char *whole = text_equal(user, "root") || text_equal(user, "0")
                               ? must_format("/root/%s", path)
                               : must_format("/home/%s/%s", user, path);
    return word_of(whole);
}

static json_t *read_run(struct draft *draft)
{
    const char *user = argument(draft, 1);
    buf_append_text(&draft->shown, argument(draft, 0));
    return json_pack("{ss so so*}", "do", "run", "argv", shell_argv(argument(draft, 0), true),
                     "user", user[0] ? word_of(user) : NULL);
}

/*
 * The archive holds only what the client matched. So the folder before a wildcard gives just that,
 * with its subfolders kept apart. A `dest` such as app.jar asks for the one file instead.
 */
static json_t *source_of(const char *pattern, const char *dest)
{
    const char *slash = strrchr(dest, '/');
    const char *dot = strrchr(slash ? slash + 1 : dest, '.');
    const char *ending = strrchr(pattern, '.');
    size_t size = strcspn(pattern, "*?[{");
    if (!pattern[size] || (dot && dot[1] && ending && text_equal(dot, ending)))
        return json_string(pattern);
    while (size && pattern[size - 1] != '/')
        size--;
    return size ? json_stringn(pattern, size) : json_string(".");
}

bool e2b_hash_valid(const char *hash)
{
    return hash[0] && !hash[strspn(hash, HASH_CHARACTERS)] && strlen(hash) <= E2B_HASH_MAX;
}

static bool find_files(struct draft *draft, char digest[DIGEST_SIZE])
{
    const struct e2b_groundwork *groundwork = draft->groundwork;
    const char *hash = "";
    return field_text(draft->step, "filesHash", &hash, draft->problem) &&
           (e2b_hash_valid(hash) ||
            reject(draft->problem, STATUS_BAD_REQUEST, "it needs the filesHash of an upload")) &&
           groundwork->find_upload(groundwork->context, hash, digest);
}

static bool read_mode(struct draft *draft, const char *text, json_int_t *out)
{
    return !text[0] || parse_octal_mode(text, out) ||
           reject(draft->problem, STATUS_BAD_REQUEST, "the mode must be octal, up to 7777");
}

static json_t *read_copy(struct draft *draft)
{
    const char *pattern = argument(draft, 0), *dest = argument(draft, 1);
    const char *owner = argument(draft, 2), *mode_text = argument(draft, 3);
    char digest[DIGEST_SIZE];
    json_int_t mode = 0;
    if (!read_mode(draft, mode_text, &mode) || !find_files(draft, digest))
        return NULL;
    buf_printf(&draft->shown, "%s %s", pattern, dest);
    return json_pack("{ss ss s[o] so so so*}", "do", "copy", "archive", digest, "sources",
                     source_of(pattern, dest), "dest", path_of(draft, dest), "owner",
                     word_of(owner[0] ? owner : draft->user), "mode",
                     mode_text[0] ? json_integer(mode) : NULL);
}

static json_t *read_env(struct draft *draft)
{
    if (json_array_size(draft->args) % 2) {
        IGNORE(reject(draft->problem, STATUS_BAD_REQUEST, "each name needs a value"));
        return NULL;
    }
    json_t *vars = json_object();
    for (size_t i = 0; i < json_array_size(draft->args); i += 2) {
        json_object_set_new(vars, argument(draft, i), word_of(argument(draft, i + 1)));
        buf_printf(&draft->shown, "%s ", argument(draft, i));
    }
    draft->shown.data[--draft->shown.size] = '\0';
    return json_pack("{ss so}", "do", "env", "vars", vars);
}

static json_t *read_workdir(struct draft *draft)
{
    json_t *path = path_of(draft, argument(draft, 0));
    draft->has_workdir = true;
    buf_append_text(&draft->shown, argument(draft, 0));
    return json_pack("{ss so}", "do", "workdir", "path", path);
}

static json_t *read_user(struct draft *draft)
{
    draft->user = argument(draft, 0);
    buf_append_text(&draft->shown, draft->user);
    return json_pack("{ss so}", "do", "user", "user", word_of(draft->user));
}

static const struct step_kind {
    const char *type; /* which starts the label of such a step, and of no other */
    step_reader *read;
    size_t min_args, max_args;
} step_kinds[] = {
    {"RUN", read_run, 1, 2},         {"COPY", read_copy, 2, 4}, {"ENV", read_env, 2, SIZE_MAX},
    {"WORKDIR", read_workdir, 1, 1}, {"USER", read_user, 1, 1},
};

static const struct step_kind *kind_named(const char *name, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(step_kinds); i++)
        if (strlen(step_kinds[i].type) == size && strncasecmp(name, step_kinds[i].type, size) == 0)
            return &step_kinds[i];
    return NULL;
}

static bool check_arguments(const struct step_kind *kind, const json_t *args,
                            struct problem *problem)
{
    size_t count = json_array_size(args);
    if (count < kind->min_args || count > kind->max_args)
        return reject(problem, STATUS_BAD_REQUEST, "%s has too %s args", kind->type,
                      count < kind->min_args ? "few" : "many");
    for (size_t i = 0; i < count; i++) {
        const json_t *arg = json_array_get(args, i);
        if (!json_is_text(arg))
            return reject(problem, STATUS_BAD_REQUEST, "args[%zu] holds a NUL", i);
    }
    return true;
}

static bool add_step(struct draft *draft, const json_t *given)
{
    struct problem *problem = draft->problem;
    const char *type = "";
    json_t *args = NULL;
    bool force = false;
    if (!field_text(given, "type", &type, problem) ||
        !field_text_list(given, "args", &args, problem) ||
        !field_flag(given, "force", &force, problem))
        return false;
    const struct step_kind *kind = kind_named(type, strlen(type));
    if (!kind)
        return reject(problem, STATUS_BAD_REQUEST,
                      "type must be one of RUN, COPY, ENV, WORKDIR, USER");
    if (!check_arguments(kind, args, problem))
        return false;
    draft->step = given;
    draft->args = args;
    json_t *step = kind->read(draft);
    if (step) {
        json_object_set_new(step, "label", step_label(kind->type, buf_text(&draft->shown)));
        if (force)
            json_object_set_new(step, "force", json_true());
        json_array_append_new(draft->steps, step);
    }
    buf_free(&draft->shown);
    return step != NULL;
}

static void add_origin(struct draft *draft)
{
    const struct e2b_groundwork *groundwork = draft->groundwork;
    const char *image = groundwork->image;
    const char *name = image ? image : groundwork->template_reference;
    json_array_append_new(draft->steps,
                          json_pack("{ss so ss}", "do", "from", "label", step_label("FROM", name),
                                    image ? "image" : "template", name));
    const char *user = image ? DEFAULT_USER : json_text_at(groundwork->config, "user");
    const char *workdir = json_text_at(groundwork->config, "workdir");
    draft->user = user && user[0] ? user : "0";
    draft->has_workdir = image || (workdir && workdir[0]);
    if (!image)
        return;
    json_auto_t *defaults = json_pack(
        "[{ss ss s[sss] ss} {ss ss ss} {ss ss ss}]", "do", "run", "label", "add E2B's default user",
        "argv", "/bin/sh", "-c", add_user_script_start, "user", "0", "do", "user", "label",
        "default user: " DEFAULT_USER, "user", DEFAULT_USER, "do", "workdir", "label",
        "default folder: /home/" DEFAULT_USER, "path", "/home/" DEFAULT_USER);
    json_array_extend(draft->steps, defaults);
}

/* The port of the clients' waitForPort, or 0 if `command` is something else. */
static uint64_t awaited_port(const char *command)
{
    static const char *const forms[][2] = {{"[ -n \"$(ss -Htuln sport = :", ")\" ]"},
                                           {"ss -tuln | grep :", ""}};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (!text_starts(command, forms[i][0]))
            continue;
        const char *start = command + strlen(forms[i][0]);
        autofree char *digits = must_strndup(start, strspn(start, "0123456789"));
        uint64_t port = 0;
        if (text_equal(start + strlen(digits), forms[i][1]) &&
            text_to_number(digits, UINT16_MAX, &port))
            return port;
    }
    return 0;
}

/* Most images lack `ss`, and the kernel's own tables have the answer. */
static json_t *ready_argv(const char *command)
{
    uint64_t port = awaited_port(command);
    return port ? json_pack("[sssso]", "/bin/sh", "-c", PORT_CHECK, "sh",
                            json_sprintf("%04X", (unsigned)port))
                : shell_argv(command, true);
}

static bool add_start(struct draft *draft, const json_t *body)
{
    const char *start = "", *ready = "";
    if (!field_text(body, "startCmd", &start, draft->problem) ||
        !field_text(body, "readyCmd", &ready, draft->problem))
        return false;
    if (!start[0] && !ready[0])
        return true;
    /* A new check alone is for the apps that the origin starts. */
    json_t *apps = start[0] ? json_pack("[{so}]", "argv", shell_argv(start, true))
                            : json_deep_copy(json_object_get(
                                  json_object_get(draft->groundwork->config, "start"), "apps"));
    json_array_append_new(
        draft->steps, json_pack("{ss so so* so* so*}", "do", "start", "label",
                                start[0] ? step_label("START", start) : step_label("READY", ready),
                                "apps", apps, "ready", ready[0] ? ready_argv(ready) : NULL,
                                "timeout_ms", ready[0] ? json_integer(READY_TIMEOUT_MS) : NULL));
    return true;
}

bool e2b_make_plan(const json_t *body, const struct e2b_groundwork *groundwork, json_t **out,
                   struct problem *problem)
{
    json_auto_t *plan = json_pack("{ss s[]}", "source", SOURCE, "steps");
    struct draft draft = {groundwork, json_object_get(plan, "steps"), .problem = problem};
    json_t *given = NULL;
    if (!field_value(body, "steps", JSON_ARRAY, &given, problem))
        return false;
    add_origin(&draft);
    size_t room = PLAN_MAX_STEPS - json_array_size(draft.steps) - 1;
    if (json_array_size(given) > room)
        return reject(problem, STATUS_BAD_REQUEST, "this build can have at most %zu steps", room);
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!add_step(&draft, json_array_get(given, i)))
            return fail_wrap(&problem->why.error, "step %zu", i + 1);
    if (!add_start(&draft, body) || !plan_check(plan, &problem->why.error))
        return false;
    *out = json_incref(plan);
    return true;
}

void e2b_step_name(const json_t *plan, int64_t number, char out[E2B_STEP_NAME_SIZE])
{
    const json_t *steps = json_object_get(plan, "steps");
    size_t sent = 0;
    bool is_start = false;
    for (size_t i = 0; i < json_array_size(steps) && (int64_t)i < number; i++) {
        const json_t *step = json_array_get(steps, i);
        const char *label = json_text_at(step, "label");
        sent += label && kind_named(label, strcspn(label, " "));
        is_start = plan_verb_of(step) == PLAN_START;
    }
    if (sent && !is_start)
        text_format(out, E2B_STEP_NAME_SIZE, "%zu", sent);
    else
        text_copy(out, E2B_STEP_NAME_SIZE, is_start ? "finalize" : "base");
}
