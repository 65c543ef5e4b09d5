#include "control/check.h"

#include "base/json.h"
#include "base/text.h"
#include "control/refusal.h"
#include "control/template.h"

#include <ctype.h>

enum {
    MAP_KEY_MAX = 128,
    ENV_MAX_ENTRIES = 256,
    ENV_VALUE_MAX_SIZE = 8 * KIB,
    ENV_MAX_SIZE = 64 * KIB,
    METADATA_MAX_ENTRIES = 64,
    METADATA_VALUE_MAX_SIZE = KIB,
    METADATA_MAX_SIZE = 16 * KIB,
    ARGV_MAX_SIZE = 256 * KIB,
    GUEST_PATH_MAX = 4096,
    GUEST_USER_MAX = 256,
};

struct map_limits {
    const char *field;
    size_t entries, value, total;
};

static const struct map_limits env_limits = {"env", ENV_MAX_ENTRIES, ENV_VALUE_MAX_SIZE,
                                             ENV_MAX_SIZE};
static const struct map_limits metadata_limits = {"metadata", METADATA_MAX_ENTRIES,
                                                  METADATA_VALUE_MAX_SIZE, METADATA_MAX_SIZE};

static size_t value_size(const json_t *value)
{
    return json_is_string(value) ? json_string_length(value)
                                 : json_dumpb(value, NULL, 0, JSON_ENCODE_ANY);
}

static bool check_map(json_t *map, const struct map_limits *limits, struct refusal *why)
{
    const char *field = limits->field;
    if (json_object_size(map) > limits->entries)
        return refuse_field(why, field, "%s has more than %zu entries", field, limits->entries);
    size_t total = 0;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (map, key, value) {
        if (strlen(key) > MAP_KEY_MAX)
            return refuse_field(why, field, "a key of %s is longer than %d bytes", field,
                                MAP_KEY_MAX);
        if (value_size(value) > limits->value)
            return refuse_field(why, field, "%s.%s is longer than %zu bytes", field, key,
                                limits->value);
        if (json_is_string(value) && !json_is_text(value))
            return refuse_field(why, field, "%s.%s holds a NUL", field, key);
        total += strlen(key) + value_size(value);
    }
    return total <= limits->total ||
           refuse_field(why, field, "%s is larger than %zu bytes", field, limits->total);
}

bool check_sandbox_env(json_t *env, struct refusal *why)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (env, key, value)
        if (!key[0] || strchr(key, '='))
            return refuse_field(why, "env", "a key of env is empty or holds '='");
    return check_map(env, &env_limits, why);
}

bool check_metadata(json_t *metadata, struct refusal *why)
{
    return check_map(metadata, &metadata_limits, why);
}

/* 0 stands for the default. */
static bool check_amount(uint32_t amount, uint32_t min, uint32_t max, const char *field,
                         struct refusal *why)
{
    return amount == 0 || (amount >= min && amount <= max) ||
           refuse_field(why, field, "%s must be from %u to %u", field, min, max);
}

bool check_resources(const struct resources *resources, uint32_t min_memory_mib,
                     struct refusal *why)
{
    return check_amount(resources->vcpus, 1, VCPUS_MAX, "resources.vcpu", why) &&
           check_amount(resources->memory_mib, min_memory_mib, MEMORY_MAX_MIB,
                        "resources.memory_mib", why) &&
           check_amount(resources->disk_mib, DISK_MIN_MIB, DISK_MAX_MIB, "resources.disk_mib", why);
}

bool check_sandbox_request(const struct sandbox_request *request, uint32_t min_memory_mib,
                           struct refusal *why)
{
    struct template_reference reference;
    if (!template_parse_reference(request->template_reference, &reference, &why->error)) {
        why->field = "template";
        return false;
    }
    if (request->name && strlen(request->name) > SANDBOX_NAME_MAX)
        return refuse_field(why, "name", "name is longer than %d bytes", SANDBOX_NAME_MAX);
    return check_sandbox_env(request->env, why) && check_metadata(request->metadata, why) &&
           check_resources(&request->resources, min_memory_mib, why) &&
           (!request->idle_policy || idle_policy_check(request->idle_policy, why));
}

static bool is_identifier(const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at != '_' && !isalnum((unsigned char)*at))
            return false;
    return text[0] && !isdigit((unsigned char)text[0]);
}

bool check_command_env(json_t *env, struct refusal *why)
{
    if (!check_map(env, &env_limits, why))
        return false;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (env, key, value)
        if (!is_identifier(key))
            return refuse_field(why, "env", "the env key \"%s\" does not match %s", key,
                                "[A-Za-z_][A-Za-z0-9_]*");
    return true;
}

static bool check_argv(const json_t *argv, struct refusal *why)
{
    size_t count = json_array_size(argv);
    if (count < 1 || count > COMMAND_MAX_ARGUMENTS)
        return refuse_field(why, "command", "command must have 1 to %d strings",
                            COMMAND_MAX_ARGUMENTS);
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *argument = json_array_get(argv, i);
        if (!json_is_text(argument))
            return refuse_field(why, "command", "command[%zu] holds a NUL", i);
        total += json_string_length(argument) + 1;
    }
    return total <= ARGV_MAX_SIZE ||
           refuse_field(why, "command", "command is larger than %d bytes", ARGV_MAX_SIZE);
}

/* C0, DEL and, as UTF-8, C1. */
static bool has_control(const char *text)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++)
        if (iscntrl(*at) || (at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f))
            return true;
    return false;
}

bool check_guest_path(const char *path, const char *field, struct refusal *why)
{
    if (!path[0] || strlen(path) > GUEST_PATH_MAX)
        return refuse_field(why, field, "%s must have 1 to %d bytes", field, GUEST_PATH_MAX);
    if (has_control(path))
        return refuse_field(why, field, "%s holds a control character", field);
    bool drive = isalpha((unsigned char)path[0]) && path[1] == ':';
    if (drive || text_starts(path, "//") || text_starts(path, "\\\\"))
        return refuse_field(why, field, "%s must be a Linux path, not a drive or a share", field);
    return true;
}

bool check_command(const struct command *command, struct refusal *why)
{
    if (command->user && (strlen(command->user) > GUEST_USER_MAX || has_control(command->user)))
        return refuse_field(why, "user", "user must have at most %d bytes and no control character",
                            GUEST_USER_MAX);
    return check_argv(command->argv, why) && check_command_env(command->env, why) &&
           (!command->cwd || check_guest_path(command->cwd, "cwd", why));
}
