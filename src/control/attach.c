/* Connecting a reader to a process, and starting that process. */
#include "base/text.h"
#include "control/internal.h"
#include "control/lifecycle.h"
#include "control/spawn.h"

void attachment_close(struct attachment *attachment)
{
    process_stream_free(&attachment->stream);
    guest_link_drop(&attachment->link);
    access_end(attachment->control, &attachment->watch);
    *attachment = (struct attachment){0};
}

bool attachment_open(struct control *control, const char *org_id, const char *sandbox_id,
                     const char *sole_session_id, struct sandbox *sandbox, struct attachment *out,
                     struct wait wait, struct refusal *why)
{
    out->control = control;
    /* The sandbox must prove to be the caller's before its number of streams can show. */
    if (!watch_open(&control->watches, org_id, sandbox_id, &out->watch, &why->error) ||
        !load_sandbox(control, org_id, sandbox_id, sandbox, &why->error) ||
        !watch_claim_stream(out->watch, sole_session_id, why) ||
        !access_begin(control, out->watch, USE_COMMAND, sandbox, wait, why))
        return false;
    out->changed_fd = out->watch->event;
    out->generation = sandbox->generation;
    text_copy(out->node_id, ID_SIZE, sandbox->node_id);
    return control->node->op->dial(control->node, sandbox->machine_id, &out->link,
                                   wait_within(wait, GUEST_ANSWER_MS), &why->error) ||
           blame_guest(control, org_id, sandbox_id, why);
}

bool attachment_follow(struct attachment *attachment, const struct sandbox *sandbox,
                       const char *process_id, const struct command *command, uint64_t after_seq,
                       struct wait wait, struct refusal *why)
{
    bool ok = command ? attachment_spawn(attachment, sandbox, process_id, command, NULL, after_seq,
                                         wait, &why->error)
                      : process_attach(attachment->link.fd, process_id, NULL, after_seq,
                                       &attachment->stream, wait_within(wait, GUEST_ANSWER_MS),
                                       &why->error);
    return ok || blame_guest(attachment->control, sandbox->org_id, sandbox->id, why);
}

/* Whether the agent itself said no, so that the process is known not to have started. */
static bool start_was_refused(enum error_kind kind)
{
    return kind == ERR_NOT_FOUND || kind == ERR_DENIED || kind == ERR_INVALID ||
           kind == ERR_NO_SPACE || kind == ERR_LIMIT;
}

static bool attach(struct control *control, const struct session *session,
                   const struct attach_request *request, struct attachment *out, struct wait wait,
                   struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    if (!attachment_open(control, session->org_id, session->sandbox_id,
                         request->interactive ? session->id : NULL, &sandbox, out, wait, why)) {
        if (why->error.kind == ERR_NOT_FOUND)
            refusal_set_reason(why, REASON_NO_SESSION);
        return false;
    }
    text_copy(out->session_id, ID_SIZE, session->id);
    bool starts = false;
    if (!session_begin_start(control, session->id, request->interactive, &starts, why))
        return false;
    struct command command = command_from_json(session->target);
    command.open_stdin = command.open_stdin && request->interactive;
    bool ok = attachment_follow(out, &sandbox, session->id, starts ? &command : NULL,
                                request->after_seq, wait, why);
    if (ok)
        session_count_attach(control, session->id, request->vm_changed);
    else if (starts && start_was_refused(why->error.kind))
        session_advance(control, session->id, SESSION_PENDING);
    return ok;
}

bool control_attach(struct control *control, const struct session *session,
                    const struct attach_request *request, struct attachment *out, struct wait wait,
                    struct refusal *why)
{
    *why = (struct refusal){0};
    if (attach(control, session, request, out, wait, why))
        return true;
    attachment_close(out);
    return false;
}

static bool link_closed(const struct attachment *attachment)
{
    struct error ignored;
    return wait_fd(attachment->link.fd, POLLRDHUP, wait_for(0), &ignored);
}

bool attachment_check(struct attachment *attachment, struct refusal *why)
{
    const struct watch *watch = attachment->watch;
    autosandbox struct sandbox sandbox = {0};
    event_clear(watch->event);
    bool found =
        load_sandbox(attachment->control, watch->org_id, watch->sandbox_id, &sandbox, &why->error);
    if (!found && why->error.kind != ERR_NOT_FOUND)
        return false;
    if (!found || sandbox.state == SANDBOX_DELETING)
        return refuse(why, ERR_NOT_FOUND, REASON_NO_SESSION, "the sandbox was deleted");

    /* A suspend ends the VM before it is recorded as done. */
    enum sandbox_state state = sandbox.state;
    bool has_vm = state == SANDBOX_RUNNING || state == SANDBOX_PAUSING || state == SANDBOX_PAUSED ||
                  state == SANDBOX_RESUMING ||
                  (state == SANDBOX_SUSPENDING && !link_closed(attachment));
    if (has_vm && sandbox.generation == attachment->generation)
        return true;
    if (has_vm || lifecycle_arriving(&sandbox))
        return fail(&why->error, ERR_CLOSED, "a new VM runs the sandbox, or is about to");
    return refuse_not_running(why, state);
}

void attachment_finish(struct attachment *attachment)
{
    session_advance(attachment->control, attachment->session_id, SESSION_CLOSED);
}
