/* An operation as an answer: to the request that made it, or to a later one. */
#include "api/native/call.h"
#include "api/native/objects.h"
#include "control/checkpoints.h"

static bool describe_operation(struct call *call, const struct operation *operation, json_t **out)
{
    autonames struct names children = {0};
    if (operation->verb == VERB_FORK && operation->state == OPERATION_SUCCEEDED &&
        !control_list_children(call->control, operation, &children, &call->problem.why.error))
        return false;
    *out = render_operation(operation, &children);
    return true;
}

bool respond_accepted(struct call *call, const struct operation *operation)
{
    json_t *ended = NULL;
    return (!call->shows_end || !operation_finished(operation) ||
            describe_operation(call, operation, &ended)) &&
           call_respond(call, STATUS_ACCEPTED, render_accepted(operation, ended));
}

bool get_operation(struct call *call)
{
    struct operation operation;
    json_t *described = NULL;
    return control_get_operation(call->control, &call->caller, call->operation_id,
                                 call_patience(call, call_preferred_wait_ms(call)), &operation,
                                 &call->problem.why.error) &&
           describe_operation(call, &operation, &described) &&
           call_respond(call, STATUS_OK, described);
}
