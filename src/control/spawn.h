/* Starting a command's process. As in command.h. */
#pragma once

#include "control/command.h"

/* For a command that has no session, and that the agent alone can tell about later. */
struct command_marks {
    const char *tag;  /* may be NULL */
    json_t *base_env; /* NULL, or variables below the template's */
};

/*
 * Starts the command and follows it, with nothing stored. Its own variables show in its
 * process_info. Its timeout counts from this call, and its sizes are limited only by the wire.
 */
MUST_USE bool control_spawn(struct control *control, const struct caller *caller,
                            const char *sandbox_id, const struct command *command,
                            const struct command_marks *marks, struct attachment *out,
                            struct wait wait, struct refusal *why);

/* The controller's own: process_attach with a start, on an open attachment. `marks` may be NULL. */
MUST_USE bool attachment_spawn(struct attachment *attachment, const struct sandbox *sandbox,
                               const char *process_id, const struct command *command,
                               const struct command_marks *marks, uint64_t after_seq,
                               struct wait wait, struct error *err);
