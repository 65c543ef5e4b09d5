/* A command of a build or a template: {"argv": [], "env", "user"?, "cwd"?}. */
#pragma once

#include "base/json.h"
#include "wire/agent.h"

/* Start from {0}. It points into the JSON that it was read from. */
struct json_command {
    struct process_spec spec; /* whose folder is made if it is missing */
    json_t *assignments;
};

#define autojsoncommand __attribute__((cleanup(json_command_free)))
void json_command_free(struct json_command *command);
/* "env" is an object, or an array of "KEY=value". */
void json_command_read(const json_t *json, struct json_command *out);
