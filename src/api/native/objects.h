/* The management API's objects. Each result is a new reference. */
#pragma once

#include "control/command.h"

json_t *render_sandbox(const struct sandbox *sandbox);
json_t *render_operation(const struct operation *operation);
json_t *render_process(const struct process_info *process);
json_t *render_exec_result(const struct exec_result *result, bool base64);
json_t *render_resources(const struct resources *resources);
