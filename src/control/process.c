/* Single requests to a running sandbox's agent. */
#include "control/internal.h"
#include "control/visit.h"

bool control_list_processes(struct control *control, const struct caller *caller,
                            struct process_address after, size_t limit, process_visitor *visit,
                            void *context, struct wait wait, struct refusal *why)
{
    autovisit struct visit agent = {0};
    return control_visit(control, caller, after.sandbox_id, &agent, wait, why) &&
           (process_list(agent.link.fd, after.process_id, limit, visit, context, agent.wait,
                         &why->error) ||
            blame_guest(control, caller->org_id, after.sandbox_id, why));
}

bool control_list_all_processes(struct control *control, const struct caller *caller,
                                struct process_address after, size_t limit, process_visitor *visit,
                                void *context, struct wait wait, struct refusal *why)
{
    autovisit struct visit agent = {0};
    return control_visit(control, caller, after.sandbox_id, &agent, wait, why) &&
           (process_list_all(agent.link.fd, after.process_id, limit, visit, context, agent.wait,
                             &why->error) ||
            visit_failed(&agent, why));
}

bool control_read_output(struct control *control, const struct caller *caller,
                         struct process_address address, struct output_reader *reader,
                         struct wait wait, struct refusal *why)
{
    autovisit struct visit agent = {0};
    return control_visit(control, caller, address.sandbox_id, &agent, wait, why) &&
           (process_read_output(agent.link.fd, address.process_id, reader, agent.wait,
                                &why->error) ||
            visit_failed(&agent, why));
}

bool control_get_process(struct control *control, const struct caller *caller,
                         struct process_address address, process_visitor *visit, void *context,
                         struct wait wait, struct refusal *why)
{
    autovisit struct visit agent = {0};
    return control_visit(control, caller, address.sandbox_id, &agent, wait, why) &&
           (process_get(agent.link.fd, address.process_id, visit, context, agent.wait,
                        &why->error) ||
            blame_guest(control, caller->org_id, address.sandbox_id, why));
}

bool control_signal_process(struct control *control, const struct caller *caller,
                            struct process_address address, int signal, struct wait wait,
                            struct refusal *why)
{
    autovisit struct visit agent = {0};
    return control_visit(control, caller, address.sandbox_id, &agent, wait, why) &&
           (process_signal(agent.link.fd, address.process_id, signal, agent.wait, &why->error) ||
            blame_guest(control, caller->org_id, address.sandbox_id, why));
}
