/* The limits on what a client may ask for. Each refusal is ERR_INVALID and names its field. */
#pragma once

#include "control/command.h"

MUST_USE bool check_sandbox_request(const struct sandbox_request *request, uint32_t min_memory_mib,
                                    struct refusal *why);
MUST_USE bool check_resources(const struct resources *resources, uint32_t min_memory_mib,
                              struct refusal *why);
MUST_USE bool check_sandbox_env(json_t *env, struct refusal *why);
MUST_USE bool check_metadata(json_t *metadata, struct refusal *why);
MUST_USE bool check_guest_path(const char *path, const char *field, struct refusal *why);
MUST_USE bool check_command(const struct command *command, struct refusal *why);
/* The part of check_command that concerns `env`. */
MUST_USE bool check_command_env(json_t *env, struct refusal *why);
