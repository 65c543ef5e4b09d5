#include "control/spawn.h"

#include "base/clock.h"
#include "control/internal.h"

bool attachment_spawn(struct attachment *attachment, const struct sandbox *sandbox,
                      const char *process_id, const struct command *command,
                      const struct command_marks *marks, uint64_t after_seq, struct wait wait,
                      struct error *err)
{
    automanifest struct manifest manifest = {0};
    if (!load_manifest(attachment->control, sandbox, &manifest, err))
        return false;
    /* Of two with one name, the agent keeps the later. */
    json_auto_t *assignments = json_array();
    json_add_assignments(assignments, marks ? marks->base_env : NULL);
    json_add_assignments(assignments, manifest.env);
    json_add_assignments(assignments, sandbox->env);
    size_t inherited_count = json_array_size(assignments);
    json_add_assignments(assignments, command->env);

    autofree const char **argv = json_text_list(command->argv);
    autofree const char **env = json_text_list(assignments);
    const struct process_spec spec = {
        .argv = argv,
        .env = env,
        .cwd = command->cwd ? command->cwd : manifest.workdir,
        .make_cwd = !command->cwd,
        .user = command->user ? command->user : manifest.user,
        .tag = marks ? marks->tag : NULL,
        .timeout_ms = command->timeout_ms,
        .open_stdin = command->open_stdin,
        .cols = command->cols,
        .rows = command->rows,
        .listed_env_count = marks ? json_array_size(assignments) - inherited_count : 0,
    };
    return process_attach(attachment->link.fd, process_id, &spec, after_seq, &attachment->stream,
                          wait_within(wait, GUEST_SPAWN_MS), err);
}

bool control_spawn(struct control *control, const struct caller *caller, const char *sandbox_id,
                   const struct command *command, const struct command_marks *marks,
                   struct attachment *out, struct wait wait, struct refusal *why)
{
    int64_t began_ms = clock_steady_ms();
    autosandbox struct sandbox sandbox = {0};
    /* Here ERR_NOT_FOUND is left to mean the program or its folder. */
    if (!attachment_open(control, caller->org_id, sandbox_id, NULL, &sandbox, out, wait, why))
        return why->error.kind == ERR_NOT_FOUND && refuse_not_running(why, SANDBOX_DELETING);

    struct command timed = *command;
    if (timed.timeout_ms)
        timed.timeout_ms -= MIN_OF((uint64_t)(clock_steady_ms() - began_ms), timed.timeout_ms - 1);
    char process_id[ID_SIZE];
    id_new(process_id, COMMAND_ID_PREFIX);
    return attachment_spawn(out, &sandbox, process_id, &timed, marks, 0, wait, &why->error) ||
           blame_guest(control, caller->org_id, sandbox_id, why);
}
