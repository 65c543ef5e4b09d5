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

/* A connection to an agent for one request. Start from {0}. */
struct visit {
    struct control *control;
    struct watch *watch;
    struct guest_link link;
    struct wait wait; /* for the request itself */
};

#define autovisit __attribute__((cleanup(visit_end)))

static void visit_end(struct visit *visit)
{
    guest_link_drop(&visit->link);
    access_end(visit->control, &visit->watch);
}

static bool visit_begin(struct control *control, const struct caller *caller,
                        const char *sandbox_id, struct visit *out, struct wait wait,
                        struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    out->control = control;
    /* The sandbox must prove to be the caller's before it can count as in use. */
    if (!load_sandbox(control, caller->org_id, sandbox_id, &sandbox, &why->error) ||
        !watch_open(&control->watches, caller->org_id, sandbox_id, &out->watch, &why->error) ||
        !access_begin(control, out->watch, USE_ACCESS, &sandbox, wait, why))
        return false;
    out->wait = wait_within(wait, GUEST_ANSWER_MS);
    return control->node->op->dial(control->node, sandbox.machine_id, &out->link, out->wait,
                                   &why->error) ||
           blame_guest(control, caller->org_id, sandbox_id, why);
}

bool control_list_processes(struct control *control, const struct caller *caller,
                            struct process_address after, size_t limit, process_visitor *visit,
                            void *context, struct wait wait, struct refusal *why)
{
    autovisit struct visit agent = {0};
    return visit_begin(control, caller, after.sandbox_id, &agent, wait, why) &&
           (process_list(agent.link.fd, after.process_id, limit, visit, context, agent.wait,
                         &why->error) ||
            blame_guest(control, caller->org_id, after.sandbox_id, why));
}

bool control_get_process(struct control *control, const struct caller *caller,
                         struct process_address address, process_visitor *visit, void *context,
                         struct wait wait, struct refusal *why)
{
    autovisit struct visit agent = {0};
    return visit_begin(control, caller, address.sandbox_id, &agent, wait, why) &&
           (process_get(agent.link.fd, address.process_id, visit, context, agent.wait,
                        &why->error) ||
            blame_guest(control, caller->org_id, address.sandbox_id, why));
}

bool control_signal_process(struct control *control, const struct caller *caller,
                            struct process_address address, int signal, struct wait wait,
                            struct refusal *why)
{
    autovisit struct visit agent = {0};
    return visit_begin(control, caller, address.sandbox_id, &agent, wait, why) &&
           (process_signal(agent.link.fd, address.process_id, signal, agent.wait, &why->error) ||
            blame_guest(control, caller->org_id, address.sandbox_id, why));
}
