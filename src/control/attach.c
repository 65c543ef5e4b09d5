/* Connecting a reader to what its session leads to: a process, a folder or a port. */
#include "base/text.h"
#include "control/internal.h"
#include "control/lifecycle.h"
#include "control/ports.h"
#include "control/reach.h"
#include "control/spawn.h"

enum {
    /* For a stream that has lost its worker, which may only be restarting. */
    RETURN_WAIT_MS = 30 * 1000,
    RETURN_RETRY_MS = 500,
};

void attachment_close(struct attachment *attachment)
{
    process_stream_free(&attachment->stream);
    folder_watch_free(&attachment->folder);
    visit_end(&attachment->visit);
    guest_link_drop(&attachment->link);
    access_end(attachment->control, &attachment->watch);
    *attachment = (struct attachment){0};
}

static void note_vm(struct attachment *attachment, const struct watch *watch,
                    const struct guest_link *link, const struct sandbox *sandbox)
{
    attachment->fd = link->fd;
    attachment->changed_fd = watch->event;
    attachment->generation = sandbox->generation;
    text_copy(attachment->node_id, ID_SIZE, sandbox->node_id);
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
    if (!reach_dial(control, sandbox, out->watch, &out->link, wait_within(wait, GUEST_ANSWER_MS),
                    why))
        return blame_guest(control, org_id, sandbox_id, why);
    note_vm(out, out->watch, &out->link, sandbox);
    return true;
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

/* A session goes with its sandbox. */
static bool refuse_unreached(struct refusal *why)
{
    if (why->error.kind == ERR_NOT_FOUND)
        refusal_set_reason(why, REASON_NO_SESSION);
    return false;
}

static bool attach_process(struct control *control, const struct session *session,
                           const struct attach_request *request, struct attachment *out,
                           struct wait wait, struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    if (!attachment_open(control, session->org_id, session->sandbox_id,
                         request->interactive ? session->id : NULL, &sandbox, out, wait, why))
        return refuse_unreached(why);
    text_copy(out->org_id, ID_SIZE, session->org_id);
    text_copy(out->session_id, ID_SIZE, session->id);
    bool starts = false;
    if (!session_begin_start(control, session->org_id, session->id, request->interactive, &starts,
                             why))
        return false;
    struct command command = command_from_json(session->target);
    command.open_stdin = command.open_stdin && request->interactive;
    bool ok = attachment_follow(out, &sandbox, session->id, starts ? &command : NULL,
                                request->after_seq, wait, why);
    if (ok)
        session_count_attach(control, session->org_id, session->id, request->vm_changed);
    else if (starts && start_was_refused(why->error.kind))
        session_advance(control, session->org_id, session->id, SESSION_PENDING);
    return ok;
}

static bool adopt_visit(struct control *control, const struct session *session,
                        struct attachment *out, struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    if (!load_sandbox(control, session->org_id, session->sandbox_id, &sandbox, &why->error))
        return false;
    out->control = control;
    note_vm(out, out->visit.watch, &out->visit.link, &sandbox);
    return true;
}

static struct caller owner_of(const struct session *session)
{
    struct caller owner = {0};
    text_copy(owner.org_id, ID_SIZE, session->org_id);
    return owner;
}

static bool attach_folder(struct control *control, const struct session *session,
                          const struct attach_request *request, struct attachment *out,
                          struct wait wait, struct refusal *why)
{
    const struct caller owner = owner_of(session);
    if (!visit_begin(control, &owner, session->sandbox_id, true,
                     request->interactive ? session->id : NULL, &out->visit, wait, why) ||
        !adopt_visit(control, session, out, why))
        return refuse_unreached(why);
    const struct session_target target = session_target_of(session);
    const struct file_place place = visit_place(&out->visit, target.folder.path, NULL);
    const struct folder_watch_request wanted = {.recursive = target.folder.recursive};
    if (!folder_watch_begin(out->fd, &place, &wanted, &out->folder,
                            wait_within(wait, TRANSFER_STALL_MS), &why->error))
        return visit_failed(&out->visit, why);
    session_count_attach(control, session->org_id, session->id, request->vm_changed);
    return true;
}

static bool attach_port(struct control *control, const struct session *session,
                        struct attachment *out, struct wait wait, struct refusal *why)
{
    const struct caller owner = owner_of(session);
    if (!control_dial_port(control, &owner, session->sandbox_id, session_target_of(session).port,
                           &out->visit, wait, why) ||
        !adopt_visit(control, session, out, why))
        return refuse_unreached(why);
    control_note_session_open(control, session);
    return true;
}

static bool attach(struct control *control, const struct session *session,
                   const struct attach_request *request, struct attachment *out, struct wait wait,
                   struct refusal *why)
{
    *why = (struct refusal){0};
    bool ok = false;
    if (session_has_process(session->kind))
        ok = attach_process(control, session, request, out, wait, why);
    else if (session_has_port(session->kind))
        ok = attach_port(control, session, out, wait, why);
    else
        ok = attach_folder(control, session, request, out, wait, why);
    if (!ok)
        attachment_close(out);
    return ok;
}

bool control_attach(struct control *control, const struct session *session,
                    const struct attach_request *request, struct attachment *out, struct wait wait,
                    struct refusal *why)
{
    const struct wait patience = wait_within(wait, RETURN_WAIT_MS);
    struct error over;
    while (!attach(control, session, request, out, wait, why))
        if (!request->vm_changed || why->error.kind != ERR_UNAVAILABLE ||
            !wait_sleep(RETURN_RETRY_MS, patience, &over))
            return false;
    return true;
}

static bool link_closed(const struct attachment *attachment)
{
    struct error ignored;
    return wait_fd(attachment->fd, POLLRDHUP, wait_for(0), &ignored);
}

bool attachment_check(struct attachment *attachment, struct refusal *why)
{
    const struct watch *watch = attachment->watch ? attachment->watch : attachment->visit.watch;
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
    bool has_vm =
        state == SANDBOX_RUNNING || state == SANDBOX_PAUSING || state == SANDBOX_PAUSED ||
        state == SANDBOX_RESUMING ||
        ((state == SANDBOX_SUSPENDING || state == SANDBOX_MIGRATING) && !link_closed(attachment));
    if (has_vm && sandbox.generation == attachment->generation)
        return !reach_was_lost(attachment->watch ? &attachment->link : &attachment->visit.link) ||
               fail(&why->error, ERR_CLOSED, "the connection to the sandbox's worker was lost");
    if (has_vm || lifecycle_arriving(&sandbox))
        return fail(&why->error, ERR_CLOSED, "a new VM runs the sandbox, or is about to");
    return refuse_not_running(why, state);
}

void attachment_finish(struct attachment *attachment)
{
    session_advance(attachment->control, attachment->org_id, attachment->session_id,
                    SESSION_CLOSED);
}
