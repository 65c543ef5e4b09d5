/* The management API's objects. Each result is a new reference. */
#pragma once

#include "control/command.h"
#include "control/events.h"
#include "store/checkpoints.h"

json_t *render_sandbox(const struct sandbox *sandbox, bool in_cluster);
json_t *render_snapshot(const struct checkpoint *checkpoint);
/* `children` are those of a fork that has succeeded. */
json_t *render_operation(const struct operation *operation, const struct names *children);
/* Takes over `ended`, which is the rendered operation or NULL. */
json_t *render_accepted(const struct operation *operation, json_t *ended);
json_t *render_event(const struct operation *operation, const struct event *event);
json_t *render_process(const struct process_info *process);
json_t *render_exec_result(const struct exec_result *result, bool base64);
json_t *render_resources(const struct resources *resources);
/* Null for "". */
json_t *render_digest(const char *digest);
