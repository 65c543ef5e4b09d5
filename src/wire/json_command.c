#include "wire/json_command.h"

void json_command_free(struct json_command *command)
{
    free((void *)command->spec.argv);
    free((void *)command->spec.env);
    json_decref(command->assignments);
    *command = (struct json_command){0};
}

void json_command_read(const json_t *json, struct json_command *out)
{
    json_t *env = json_object_get(json, "env");
    out->assignments = json_array();
    if (json_is_array(env))
        json_array_extend(out->assignments, env);
    else
        json_add_assignments(out->assignments, env);
    out->spec = (struct process_spec){json_text_list(json_object_get(json, "argv")),
                                      json_text_list(out->assignments), json_text_at(json, "cwd"),
                                      json_text_at(json, "user"), .make_cwd = true};
}
