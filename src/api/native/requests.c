#include "api/native/requests.h"

#include "api/fields.h"
#include "api/native/idle_policy.h"
#include "api/native/network_requests.h"
#include "base/base64.h"
#include "control/check.h"
#include "control/template.h"

enum {
    SIGNAL_MAX = 64,
    DEFAULT_COLS = 80,
    DEFAULT_ROWS = 24,
};

bool parse_template(const json_t *body, const char **out, struct problem *problem)
{
    struct template_reference parts;
    if (field_required_text(body, "template", out, problem) &&
        template_parse_reference(*out, &parts, &problem->why.error))
        return true;
    problem->why.field = "template";
    problem->status = STATUS_BAD_SHAPE;
    return false;
}

static bool parse_runtime(const json_t *body, const char **out, struct problem *problem)
{
    /* Each name is followed by its short form. */
    static const char *const names[] = {"firecracker", "fc", "cloud-hypervisor", "ch", "gvisor",
                                        "gv",          NULL};
    int chosen = -1;
    if (!field_choice(body, "runtime", names, &chosen, problem))
        return false;
    *out = chosen < 0 ? NULL : names[chosen - chosen % 2];
    return true;
}

bool parse_metadata(const json_t *body, json_t **out, struct problem *problem)
{
    if (!field_value(body, "metadata", JSON_OBJECT, out, problem))
        return false;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (*out, key, value)
        if (!json_is_string(value) && !json_is_integer(value) && !json_is_boolean(value))
            return reject_field(problem, STATUS_BAD_SHAPE, "metadata",
                                "metadata's values must be strings, integers or booleans");
    return true;
}

bool parse_resources(const json_t *body, struct resources *out, struct problem *problem)
{
    json_t *resources = NULL;
    return field_value(body, "resources", JSON_OBJECT, &resources, problem) &&
           field_amount(resources, "resources.vcpu", &out->vcpus, problem) &&
           field_amount(resources, "resources.memory_mib", &out->memory_mib, problem) &&
           field_amount(resources, "resources.disk_mib", &out->disk_mib, problem);
}

static bool refuse_volumes(const json_t *body, struct problem *problem)
{
    json_t *mounts = NULL;
    return field_value(body, "volume_mounts", JSON_ARRAY, &mounts, problem) &&
           (!json_array_size(mounts) ||
            reject_field(problem, STATUS_BAD_REQUEST, "volume_mounts",
                         "this volume_mounts is not supported: there are no volumes"));
}

static bool parse_lifespan(const json_t *body, struct sandbox_request *out,
                           struct idle_policy *idle_policy, struct problem *problem)
{
    bool has_policy = false;
    bool memory = true;
    if (!parse_idle_fields(body, idle_policy, &has_policy, problem) ||
        !field_period(body, "max_lifetime", &out->lifetime_ms, problem) ||
        !field_flag(body, "restore_memory", &memory, problem))
        return false;
    out->idle_policy = has_policy ? idle_policy : NULL;
    out->disk_only = !memory;
    return true;
}

bool parse_create(const json_t *body, struct sandbox_request *out, struct idle_policy *idle_policy,
                  struct problem *problem)
{
    *out = (struct sandbox_request){0};
    return require_object(body, problem) &&
           parse_template(body, &out->template_reference, problem) &&
           parse_runtime(body, &out->runtime, problem) &&
           field_text(body, "name", &out->name, problem) &&
           field_text_map(body, "env", &out->env, problem) &&
           parse_metadata(body, &out->metadata, problem) &&
           parse_resources(body, &out->resources, problem) && parse_network(body, out, problem) &&
           parse_lifespan(body, out, idle_policy, problem) && refuse_volumes(body, problem);
}

static json_t *unless_empty(json_t *object)
{
    return json_object_size(object) ? object : NULL;
}

json_t *describe_create(const struct sandbox_request *request)
{
    const struct resources *resources = &request->resources;
    return json_pack(
        "{ss ss* ss* sO* sO* s[III] so* sO* so* so* so*}", "template", request->template_reference,
        "name", request->name, "runtime", request->runtime, "env", unless_empty(request->env),
        "metadata", unless_empty(request->metadata), "resources", (json_int_t)resources->vcpus,
        (json_int_t)resources->memory_mib, (json_int_t)resources->disk_mib, "network_policy",
        describe_policy(request->network_policy), "egress_profiles",
        json_array_size(request->egress_profiles) ? request->egress_profiles : NULL, "idle_policy",
        request->idle_policy ? idle_policy_to_json(request->idle_policy) : NULL, "lifetime",
        request->lifetime_ms ? json_integer(request->lifetime_ms) : NULL, "disk_only",
        request->disk_only ? json_true() : NULL);
}

static bool parse_command_env(const json_t *body, json_t **out, struct problem *problem)
{
    if (field_text_map(body, "env", out, problem) && check_command_env(*out, &problem->why))
        return true;
    problem->status = STATUS_BAD_SHAPE;
    return false;
}

/* A refusal names `field`. */
static bool parse_positive_u16(const json_t *object, const char *field, const char *name,
                               uint16_t *out, struct problem *problem)
{
    json_int_t number = 0;
    if (!field_required(object, name, problem) || !field_integer(object, name, &number, problem))
        return false;
    *out = (uint16_t)number;
    return (number >= 1 && number <= UINT16_MAX) ||
           reject_field(problem, STATUS_BAD_REQUEST, field, "%s must be from 1 to %d", name,
                        UINT16_MAX);
}

bool parse_command(const json_t *body, struct command *out, struct problem *problem)
{
    *out = (struct command){0};
    json_t *pty = NULL;
    if (!require_object(body, problem) || !field_required(body, "command", problem) ||
        !field_text_list(body, "command", &out->argv, problem) ||
        !field_text(body, "cwd", &out->cwd, problem) ||
        !field_text(body, "user", &out->user, problem) ||
        !parse_command_env(body, &out->env, problem) ||
        !field_duration(body, "timeout", &out->timeout_ms, problem) ||
        !field_flag(body, "stdin", &out->open_stdin, problem) ||
        !field_value(body, "pty", JSON_OBJECT, &pty, problem))
        return false;
    if (out->user && !out->user[0])
        out->user = NULL;
    return !pty || (parse_positive_u16(pty, "pty", "pty.cols", &out->cols, problem) &&
                    parse_positive_u16(pty, "pty", "pty.rows", &out->rows, problem));
}

void complete_terminal_request(json_t *body)
{
    const json_t *command = field_at(body, "command");
    if (!command || (json_is_array(command) && !json_array_size(command)))
        json_object_set_new(body, "command", json_pack("[s]", "/bin/sh"));
    if (!field_at(body, "size"))
        json_object_set_new(body, "size",
                            json_pack("{si si}", "cols", DEFAULT_COLS, "rows", DEFAULT_ROWS));
}

static bool parse_terminal(const json_t *body, struct command *out, struct problem *problem)
{
    json_t *size = NULL;
    if (!parse_command(body, out, problem) ||
        !field_value(body, "size", JSON_OBJECT, &size, problem))
        return false;
    out->open_stdin = true;
    return parse_positive_u16(size, "size", "size.cols", &out->cols, problem) &&
           parse_positive_u16(size, "size", "size.rows", &out->rows, problem);
}

static bool parse_port(const json_t *body, const char *const *protocols, struct session_target *out,
                       struct problem *problem)
{
    int chosen = 0;
    if (!parse_positive_u16(body, "port", "port", &out->port, problem) ||
        !field_required(body, "protocol", problem) ||
        !field_choice(body, "protocol", protocols, &chosen, problem))
        return false;
    out->protocol = protocols[chosen];
    return true;
}

bool parse_session(const json_t *body, enum session_kind kind, struct session_target *out,
                   struct problem *problem)
{
    *out = (struct session_target){kind};
    if (!require_object(body, problem))
        return false;
    switch (kind) {
    case SESSION_TERMINAL:
        return parse_terminal(body, &out->command, problem);
    case SESSION_FILE_WATCH:
        return field_required_text(body, "path", &out->folder.path, problem) &&
               field_flag(body, "recursive", &out->folder.recursive, problem);
    case SESSION_PORT:
        return parse_port(body, (const char *const[]){"http", "tcp", NULL}, out, problem);
    case SESSION_PROTOCOL:
        return parse_port(body, (const char *const[]){"cdp", NULL}, out, problem);
    default:
        return parse_command(body, &out->command, problem);
    }
}

static struct slice string_bytes(const json_t *string)
{
    return (struct slice){(const uint8_t *)json_string_value(string), json_string_length(string)};
}

static bool parse_input(const json_t *body, struct buf *out, struct problem *problem)
{
    json_t *text = NULL;
    json_t *encoded = NULL;
    if (!field_value(body, "input", JSON_STRING, &text, problem) ||
        !field_value(body, "input_base64", JSON_STRING, &encoded, problem))
        return false;
    if (text && encoded)
        return reject_field(problem, STATUS_BAD_REQUEST, "input",
                            "give input or input_base64, not both");
    if (text)
        buf_append(out, json_string_value(text), json_string_length(text));
    return !encoded || base64_decode(out, string_bytes(encoded)) ||
           reject_field(problem, STATUS_BAD_REQUEST, "input_base64",
                        "input_base64 must be standard base64, with padding");
}

bool parse_exec(const json_t *body, struct exec_request *out, struct problem *problem)
{
    static const char *const encodings[] = {"utf8", "base64", NULL};
    int encoding = 0;
    if (!parse_command(body, &out->command, problem) || !parse_input(body, &out->input, problem) ||
        !field_choice(body, "encoding", encodings, &encoding, problem))
        return false;
    out->base64_output = encoding == 1;
    return !out->command.cols ||
           reject_field(problem, STATUS_BAD_REQUEST, "pty",
                        "exec takes no pty: create a command, and attach to it by WebSocket");
}

bool parse_signal(const json_t *body, int *out, struct problem *problem)
{
    json_int_t number = json_integer_value(json_object_get(body, "signal"));
    if (number < 1 || number > SIGNAL_MAX)
        return reject_field(problem, STATUS_BAD_REQUEST, "signal",
                            "signal must be an integer from 1 to %d", SIGNAL_MAX);
    *out = (int)number;
    return true;
}
