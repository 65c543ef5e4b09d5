/* The tools for checkpoints and forks. */
#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/mcp/network.h"
#include "cli/mcp/processes.h"
#include "cli/mcp/target.h"
#include "cli/mcp/tools.h"
#include "cli/sandboxes.h"

/* The server cannot cancel these, so we wait to learn what they did. */
static void see_through(struct mcp_call *call, const char *doing)
{
    call->doing = doing;
    interrupts_redirect(call->session->ending);
}

static bool make(struct mcp_call *call, enum holding_kind kind, const char *doing,
                 struct handle *out, struct error *err)
{
    if (!mcp_enter(call, mcp_string(call, "sandbox"), err))
        return false;
    see_through(call, doing);
    return holdings_make(&call->session->holdings, &call->client, kind, mcp_string(call, "name"),
                         &call->sandbox, call->policy, out, err);
}

static bool tell_checkpoint(struct mcp_call *call, const struct handle *checkpoint)
{
    call->outcome =
        json_pack("{ss ss}", "checkpoint", checkpoint->name, "sandbox", call->sandbox.name);
    return true;
}

static bool find_checkpoint(struct mcp_call *call, struct handle *out, struct handle *source,
                            struct error *err)
{
    return holdings_find(&call->session->holdings, HOLDING_CHECKPOINT,
                         mcp_string(call, "checkpoint"), out, source, err);
}

bool mcp_checkpoint(struct mcp_call *call, struct error *err)
{
    struct handle checkpoint;
    return make(call, HOLDING_CHECKPOINT, "saving the sandbox", &checkpoint, err) &&
           tell_checkpoint(call, &checkpoint);
}

/* In place, so that the sandbox keeps the policy that it has now. */
bool mcp_rollback(struct mcp_call *call, struct error *err)
{
    struct handle checkpoint, source;
    if (!find_checkpoint(call, &checkpoint, &source, err) ||
        !mcp_select(call, mcp_string(call, "sandbox"), err))
        return false;
    if (!text_equal(source.id, call->sandbox.id))
        return fail(err, ERR_INVALID,
                    "%s is a checkpoint of %s, and takes only that one back. To do so, pass "
                    "sandbox \"%s\"",
                    checkpoint.name, source.name, source.name);
    json_auto_t *body = json_pack("{ss sb}", "snapshot_name", checkpoint.id, "auto_restart", true);
    see_through(call, "rolling back");
    if (!mcp_act(call, ":rollback", body, err))
        return false;
    processes_rewind(call);
    return tell_checkpoint(call, &checkpoint);
}

bool mcp_fork(struct mcp_call *call, struct error *err)
{
    struct handle fork;
    if (!make(call, HOLDING_SANDBOX, "forking the sandbox", &fork, err))
        return false;
    call->outcome = json_pack("{ss ss}", "sandbox", fork.name, "forked_from", call->sandbox.name);
    return mcp_adopt(call, &fork, err);
}

bool mcp_delete_fork(struct mcp_call *call, struct error *err)
{
    struct holdings *holdings = &call->session->holdings;
    if (!holdings_find(holdings, HOLDING_SANDBOX, mcp_string(call, "sandbox"), &call->sandbox, NULL,
                       err))
        return false;
    if (text_equal(call->sandbox.id, call->first.id))
        return fail(err, ERR_DENIED,
                    MCP_FIRST_NAME " is no fork, and cannot be deleted. To undo changes in it, "
                                   "roll back to a checkpoint");
    if (!mcp_check_brake(call, err))
        return false;
    see_through(call, "deleting the fork");
    struct handle checkpoint, source;
    for (size_t i = 0; i < holdings->count; i++)
        if (holdings_at(holdings, i, HOLDING_CHECKPOINT, &checkpoint, &source) &&
            text_equal(source.id, call->sandbox.id) &&
            !holdings_delete(holdings, &call->client, HOLDING_CHECKPOINT, checkpoint.id, err))
            return false;
    processes_rewind(call);
    call->outcome = json_pack("{ss}", "sandbox", call->sandbox.name);
    return holdings_delete(holdings, &call->client, HOLDING_SANDBOX, call->sandbox.id, err);
}

bool mcp_delete_checkpoint(struct mcp_call *call, struct error *err)
{
    struct handle checkpoint;
    see_through(call, "deleting the checkpoint");
    return find_checkpoint(call, &checkpoint, &call->sandbox, err) && mcp_check_brake(call, err) &&
           holdings_delete(&call->session->holdings, &call->client, HOLDING_CHECKPOINT,
                           checkpoint.id, err) &&
           tell_checkpoint(call, &checkpoint);
}

static bool list_sandbox(struct mcp_call *call, const struct handle *sandbox,
                         const struct handle *source, json_t *into, struct error *err)
{
    json_auto_t *record = NULL;
    if (!sandboxes_get(&call->client, sandbox->id, &record, err) && err->kind != ERR_NOT_FOUND)
        return false;
    json_array_append_new(into, json_pack("{ss ss ss*}", "name", sandbox->name, "state",
                                          record ? reply_text(record, "state") : "deleted",
                                          "forked_from", *source->name ? source->name : NULL));
    return true;
}

bool mcp_list_sandboxes(struct mcp_call *call, struct error *err)
{
    struct holdings *holdings = &call->session->holdings;
    json_auto_t *sandboxes = json_array(), *checkpoints = json_array();
    struct handle item, source;
    for (size_t i = 0; i < holdings->count; i++) {
        if (holdings_at(holdings, i, HOLDING_CHECKPOINT, &item, &source))
            json_array_append_new(checkpoints,
                                  json_pack("{ss ss}", "name", item.name, "sandbox", source.name));
        else if (holdings_at(holdings, i, HOLDING_SANDBOX, &item, &source) &&
                 !list_sandbox(call, &item, &source, sandboxes, err))
            return false;
    }
    autobuf struct buf network = {0};
    mcp_describe_policy(&network, call->policy);
    call->outcome = json_pack("{sO sO so si si so}", "sandboxes", sandboxes, "checkpoints",
                              checkpoints, "processes", processes_list(call->session),
                              "max_sandboxes", (int)holdings->max[HOLDING_SANDBOX],
                              "max_checkpoints", (int)holdings->max[HOLDING_CHECKPOINT], "network",
                              json_repaired_string(buf_slice(&network)));
    return true;
}
