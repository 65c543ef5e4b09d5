/* What a session leads to, as it is stored. */
#include "control/session.h"

enum {
    TARGET_FORMAT = 1
};

json_t *command_to_json(const struct command *command)
{
    return json_pack("{si sO sO* ss* ss* sI sb si si}", "format", TARGET_FORMAT, "argv",
                     command->argv, "env", json_object_size(command->env) ? command->env : NULL,
                     "cwd", command->cwd, "user", command->user, "timeout_ms",
                     (json_int_t)command->timeout_ms, "stdin", command->open_stdin, "cols",
                     command->cols, "rows", command->rows);
}

struct command command_from_json(const json_t *json)
{
    return (struct command){
        .argv = json_object_get(json, "argv"),
        .env = json_object_get(json, "env"),
        .cwd = json_text_at(json, "cwd"),
        .user = json_text_at(json, "user"),
        .timeout_ms = (uint64_t)json_integer_value(json_object_get(json, "timeout_ms")),
        .open_stdin = json_is_true(json_object_get(json, "stdin")),
        .cols = (uint16_t)json_integer_value(json_object_get(json, "cols")),
        .rows = (uint16_t)json_integer_value(json_object_get(json, "rows")),
    };
}

json_t *session_target_to_json(const struct session_target *target)
{
    if (session_has_process(target->kind))
        return command_to_json(&target->command);
    if (session_has_port(target->kind))
        return json_pack("{si si ss}", "format", TARGET_FORMAT, "port", target->port, "protocol",
                         target->protocol);
    return json_pack("{si ss sb}", "format", TARGET_FORMAT, "path", target->folder.path,
                     "recursive", target->folder.recursive);
}

struct session_target session_target_of(const struct session *session)
{
    const json_t *json = session->target;
    return (struct session_target){
        .kind = session->kind,
        .command = command_from_json(json),
        .folder = {json_text_at(json, "path"), json_is_true(json_object_get(json, "recursive"))},
        .port = (uint16_t)json_integer_value(json_object_get(json, "port")),
        .protocol = json_text_at(json, "protocol"),
    };
}
