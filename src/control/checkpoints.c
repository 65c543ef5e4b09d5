#include "control/checkpoints.h"

#include "base/clock.h"
#include "base/fault.h"
#include "base/text.h"
#include "control/exposures.h"
#include "control/submit.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

bool checkpoint_draft(struct transaction *tx, const struct sandbox *sandbox,
                      enum checkpoint_tier tier, const char *name, json_t *heritage,
                      struct operation *operation, struct error *err)
{
    json_auto_t *settings = heritage ? json_copy(heritage) : json_object();
    struct checkpoint checkpoint = {.tier = tier,
                                    .has_memory = operation->memory,
                                    .resources = sandbox->allocated,
                                    .env = sandbox->env,
                                    .heritage = settings,
                                    .created_at = clock_wall_ms()};
    id_new(checkpoint.id, CHECKPOINT_ID_PREFIX);
    text_copy(checkpoint.org_id, ID_SIZE, sandbox->org_id);
    text_copy(checkpoint.sandbox_id, ID_SIZE, sandbox->id);
    text_copy(checkpoint.name, sizeof(checkpoint.name), name ? name : "");
    text_copy(checkpoint.template_reference, TEMPLATE_REFERENCE_SIZE, sandbox->template_reference);
    text_copy(operation->checkpoint_id, ID_SIZE, checkpoint.id);
    return exposures_bequeath(tx, sandbox->id, settings, err) &&
           store_put_checkpoint(tx, &checkpoint, err);
}

void checkpoint_complete(struct checkpoint *checkpoint, const struct sandbox *sandbox,
                         const struct capture *capture)
{
    if (checkpoint->state == CHECKPOINT_CREATING)
        checkpoint->state = CHECKPOINT_READY;
    checkpoint->has_memory = capture->memory;
    checkpoint->size = (int64_t)capture->size;
    checkpoint->resources = sandbox->allocated;
    text_copy(checkpoint->machine_id, ID_SIZE, capture->id);
    text_copy(checkpoint->template_digest, DIGEST_SIZE, sandbox->template_digest);
}

static bool check_name_free(struct transaction *tx, const struct sandbox *sandbox, const char *name,
                            struct refusal *why)
{
    autocheckpoint struct checkpoint namesake = {0};
    if (store_find_checkpoint(tx, sandbox->org_id, sandbox->id, name, &namesake, &why->error))
        return refuse(why, ERR_CONFLICT, REASON_NAME_TAKEN,
                      "the sandbox has a snapshot named %s; delete that, or choose another name",
                      name);
    return why->error.kind == ERR_NOT_FOUND;
}

static bool prepare_checkpoint(struct control *control, struct transaction *tx,
                               const struct order *order, struct sandbox *sandbox,
                               struct operation *operation, struct refusal *why)
{
    (void)control;
    const struct checkpoint_request *request = order->request;
    int64_t count = 0;
    operation->memory = request->memory;
    return (!request->name || request->tag || check_name_free(tx, sandbox, request->name, why)) &&
           store_count_manual_checkpoints(tx, sandbox->id, &count, &why->error) &&
           (count < CHECKPOINTS_PER_SANDBOX ||
            refuse(why, ERR_LIMIT, REASON_CHECKPOINT_QUOTA,
                   "the sandbox has %d snapshots; delete one first", CHECKPOINTS_PER_SANDBOX)) &&
           checkpoint_draft(tx, sandbox, TIER_MANUAL, request->name, NULL, operation, &why->error);
}

/* It has to serve as a segment of a path, where it must not pass for an id. */
static bool name_valid(const char *name)
{
    size_t size = strlen(name);
    return size > strspn(name, ".") && size <= CHECKPOINT_NAME_MAX &&
           strspn(name, NAME_CHARACTERS) == size && !text_starts(name, CHECKPOINT_ID_PREFIX);
}

bool control_checkpoint(struct control *control, const struct caller *caller,
                        const char *sandbox_id, const struct checkpoint_request *request,
                        const struct submission *submission, struct operation *out,
                        struct refusal *why)
{
    if (request->name && !name_valid(request->name))
        return refuse_field(why, "name",
                            "a snapshot's name has 1 to %d letters, digits, '.', '_' and '-', is "
                            "not all dots, and does not start with " CHECKPOINT_ID_PREFIX,
                            CHECKPOINT_NAME_MAX);
    char tagged[CHECKPOINT_NAME_MAX + 1];
    struct checkpoint_request named = *request;
    if (request->name && request->tag) {
        named.name = tagged;
        if (!name_valid(request->tag) ||
            !text_format(tagged, sizeof(tagged), "%s:%s", request->name, request->tag))
            return refuse_field(why, "name",
                                "a snapshot's tag has letters, digits, '.', '_' and '-', and with "
                                "its name at most %d",
                                CHECKPOINT_NAME_MAX - 1);
    }
    const struct order order = {caller->org_id,  sandbox_id,         VERB_CHECKPOINT,
                                TRIGGER_REQUEST, prepare_checkpoint, &named};
    return submit(control, &order, submission, out, why);
}

enum sandbox_state rollback_goal(const struct operation *rollback,
                                 const struct checkpoint *checkpoint, enum sandbox_state state)
{
    bool memory = rollback->memory && checkpoint->has_memory;
    if (rollback->restart || (memory && state == SANDBOX_RUNNING))
        return SANDBOX_RUNNING;
    return memory ? SANDBOX_SUSPENDED : SANDBOX_STOPPED;
}

static bool prepare_rollback(struct control *control, struct transaction *tx,
                             const struct order *order, struct sandbox *sandbox,
                             struct operation *operation, struct refusal *why)
{
    (void)control;
    const struct rollback_request *request = order->request;
    autocheckpoint struct checkpoint checkpoint = {0};
    if (!store_find_checkpoint(tx, sandbox->org_id, sandbox->id, request->checkpoint, &checkpoint,
                               &why->error))
        return false;
    operation->memory = request->memory;
    operation->restart = request->restart;
    text_copy(operation->checkpoint_id, ID_SIZE, checkpoint.id);
    if (sandbox->desired != SANDBOX_DELETED)
        sandbox->desired = rollback_goal(operation, &checkpoint, sandbox->desired);
    return true;
}

bool control_rollback(struct control *control, const struct caller *caller, const char *sandbox_id,
                      const struct rollback_request *request, const struct submission *submission,
                      struct operation *out, struct refusal *why)
{
    const struct order order = {caller->org_id,  sandbox_id,       VERB_ROLLBACK,
                                TRIGGER_REQUEST, prepare_rollback, request};
    return submit(control, &order, submission, out, why);
}

bool control_get_checkpoint(struct control *control, const struct caller *caller,
                            const char *sandbox_id, const char *reference, struct checkpoint *out,
                            struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_find_checkpoint(&tx, caller->org_id, sandbox_id, reference, out, err) &&
           store_commit(&tx, err) && store_sync(control->store, err);
}

bool control_list_checkpoints(struct control *control, const struct caller *caller,
                              const struct checkpoint_filter *filter, checkpoint_visitor *visit,
                              void *context, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_checkpoints(&tx, caller->org_id, filter, visit, context, err) &&
           store_commit(&tx, err) && store_sync(control->store, err);
}

bool control_delete_checkpoint(struct control *control, const struct caller *caller,
                               const char *sandbox_id, const char *reference, struct error *err)
{
    autocheckpoint struct checkpoint checkpoint = {0};
    autonames struct names garbage = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, caller->org_id, &tx, err) ||
        !store_find_checkpoint(&tx, caller->org_id, sandbox_id, reference, &checkpoint, err))
        return false;
    checkpoint.state = CHECKPOINT_DISCARDED;
    if (!store_put_checkpoint(&tx, &checkpoint, err) ||
        !store_collect_checkpoints(&tx, caller->org_id, &garbage, err) || !store_commit(&tx, err) ||
        !store_sync(control->store, err))
        return false;
    fault_point("checkpoint.discarded");
    destroy_garbage(control, &garbage);
    return true;
}
