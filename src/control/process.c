/* Single requests to a running sandbox's agent. */
#include "control/internal.h"

bool blame_guest(struct control *control, const char *org_id, const char *sandbox_id,
                 struct refusal *why)
{
    struct error *err = &why->error;
    if (err->kind != ERR_TIMEOUT && err->kind != ERR_CLOSED && err->kind != ERR_PROTOCOL &&
        err->kind != ERR_UNSUPPORTED && err->kind != ERR_SYSTEM)
        return false;
    autosandbox struct sandbox sandbox = {0};
    struct error lookup;
    if (!load_sandbox(control, org_id, sandbox_id, &sandbox, &lookup)) {
        if (lookup.kind == ERR_NOT_FOUND)
            return refuse_not_running(why, SANDBOX_DELETING);
    } else if (sandbox.state != SANDBOX_RUNNING) {
        return refuse_not_running(why, sandbox.state);
    }
    /* Whatever a guest does, it is not a fault of the server's. */
    if (err->kind == ERR_SYSTEM || err->kind == ERR_UNSUPPORTED)
        err->kind = ERR_PROTOCOL;
    return fail_wrap(err, "ask the sandbox's agent");
}

static bool dial_running(struct control *control, const struct caller *caller,
                         const char *sandbox_id, struct guest_link *out, struct wait wait,
                         struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    if (!load_sandbox(control, caller->org_id, sandbox_id, &sandbox, &why->error))
        return false;
    if (sandbox.state != SANDBOX_RUNNING)
        return refuse_not_running(why, sandbox.state);
    return control->node->op->dial(control->node, sandbox.machine_id, out, wait, &why->error) ||
           blame_guest(control, caller->org_id, sandbox_id, why);
}

bool control_list_processes(struct control *control, const struct caller *caller,
                            struct process_address after, size_t limit, process_visitor *visit,
                            void *context, struct wait wait, struct refusal *why)
{
    autolink struct guest_link link = {0};
    wait = wait_within(wait, GUEST_ANSWER_MS);
    return dial_running(control, caller, after.sandbox_id, &link, wait, why) &&
           (process_list(link.fd, after.process_id, limit, visit, context, wait, &why->error) ||
            blame_guest(control, caller->org_id, after.sandbox_id, why));
}

bool control_get_process(struct control *control, const struct caller *caller,
                         struct process_address address, process_visitor *visit, void *context,
                         struct wait wait, struct refusal *why)
{
    autolink struct guest_link link = {0};
    wait = wait_within(wait, GUEST_ANSWER_MS);
    return dial_running(control, caller, address.sandbox_id, &link, wait, why) &&
           (process_get(link.fd, address.process_id, visit, context, wait, &why->error) ||
            blame_guest(control, caller->org_id, address.sandbox_id, why));
}

bool control_signal_process(struct control *control, const struct caller *caller,
                            struct process_address address, int signal, struct wait wait,
                            struct refusal *why)
{
    autolink struct guest_link link = {0};
    wait = wait_within(wait, GUEST_ANSWER_MS);
    return dial_running(control, caller, address.sandbox_id, &link, wait, why) &&
           (process_signal(link.fd, address.process_id, signal, wait, &why->error) ||
            blame_guest(control, caller->org_id, address.sandbox_id, why));
}
