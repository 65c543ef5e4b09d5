/* The routes of forks, checkpoints and rollbacks. */
#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/native/state_requests.h"

bool fork_sandbox(struct call *call)
{
    json_auto_t *body = NULL;
    struct fork_request request;
    if (!call_read_optional_json(call, &body) || !parse_fork(body, &request, &call->problem))
        return false;
    const struct submission submission = call_submission(
        call, json_pack("{sI sO*}", "count", (json_int_t)request.count, "metadata",
                        json_object_size(request.metadata) ? request.metadata : NULL));
    struct operation operation;
    return control_fork(call->control, &call->caller, call->sandbox_id, &request, &submission,
                        &operation, &call->problem.why) &&
           respond_accepted(call, &operation);
}

bool checkpoint_sandbox(struct call *call)
{
    json_auto_t *body = NULL;
    struct checkpoint_request request;
    if (!call_read_optional_json(call, &body) || !parse_checkpoint(body, &request, &call->problem))
        return false;
    const struct submission submission =
        call_submission(call, json_pack("[s? b]", request.name, request.memory));
    struct operation operation;
    return control_checkpoint(call->control, &call->caller, call->sandbox_id, &request, &submission,
                              &operation, &call->problem.why) &&
           respond_accepted(call, &operation);
}

bool roll_back_sandbox(struct call *call)
{
    json_auto_t *body = NULL;
    struct rollback_request request;
    if (!call_read_json(call, &body) || !parse_rollback(body, &request, &call->problem))
        return false;
    const struct submission submission = call_submission(
        call, json_pack("[sbb]", request.checkpoint, request.memory, request.restart));
    struct operation operation;
    return control_rollback(call->control, &call->caller, call->sandbox_id, &request, &submission,
                            &operation, &call->problem.why) &&
           respond_accepted(call, &operation);
}

static bool set_periodic(struct call *call, const struct periodic *periodic)
{
    const struct submission submission = call_submission(
        call, json_pack("[II]", (json_int_t)periodic->interval_ms, (json_int_t)periodic->keep));
    struct operation operation;
    return control_set_periodic(call->control, &call->caller, call->sandbox_id, periodic,
                                &submission, &operation, &call->problem.why) &&
           respond_accepted(call, &operation);
}

bool enable_snapshots(struct call *call)
{
    json_auto_t *body = NULL;
    struct periodic periodic;
    return call_read_optional_json(call, &body) &&
           parse_periodic(body, &periodic, &call->problem) && set_periodic(call, &periodic);
}

bool disable_snapshots(struct call *call)
{
    return set_periodic(call, &(struct periodic){0});
}

static bool add_snapshot(void *page, const struct checkpoint *checkpoint)
{
    return page_add(page, checkpoint->id, render_snapshot(checkpoint));
}

/* A path below a sandbox goes with that sandbox, though its checkpoints stay. */
static bool check_sandbox_in_path(struct call *call)
{
    autosandbox struct sandbox sandbox = {0};
    return !call->sandbox_id[0] ||
           control_get_sandbox(call->control, &call->caller, call->sandbox_id, &sandbox,
                               &call->problem.why.error);
}

bool list_snapshots(struct call *call)
{
    const struct url *url = &call->exchange->url;
    autopage struct page page = {0};
    if (!page_open(call, "snapshots", &page) || !check_sandbox_in_path(call))
        return false;
    const struct checkpoint_filter filter = {
        .before_id = page.after[0] ? page.after : NULL,
        .sandbox_id = call->sandbox_id[0] ? call->sandbox_id : url_query(url, "sandbox_id"),
        .name = url_query(url, "name"),
        .limit = page.limit + 1};
    if (filter.sandbox_id && !id_valid(filter.sandbox_id, SANDBOX_ID_PREFIX))
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "sandbox_id",
                            "sandbox_id must be " SANDBOX_ID_PREFIX " and a UUID");
    return control_list_checkpoints(call->control, &call->caller, &filter, add_snapshot, &page,
                                    &call->problem.why.error) &&
           page_respond(call, &page);
}

bool get_snapshot(struct call *call)
{
    autocheckpoint struct checkpoint checkpoint = {0};
    return check_sandbox_in_path(call) &&
           control_get_checkpoint(call->control, &call->caller, call->sandbox_id,
                                  call->snapshot_reference, &checkpoint,
                                  &call->problem.why.error) &&
           call_respond(call, STATUS_OK, render_snapshot(&checkpoint));
}

bool delete_snapshot(struct call *call)
{
    return check_sandbox_in_path(call) &&
           control_delete_checkpoint(call->control, &call->caller, call->sandbox_id,
                                     call->snapshot_reference, &call->problem.why.error) &&
           call_respond_with_nothing(call);
}
