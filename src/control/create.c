/* Accepting a create, from a template or a checkpoint. */
#include "base/clock.h"
#include "base/text.h"
#include "control/check.h"
#include "control/exposures.h"
#include "control/submit.h"
#include "store/checkpoints.h"

struct sandbox sandbox_draft(const char *org_id)
{
    struct sandbox sandbox = {.state = SANDBOX_CREATING, .created_at = clock_wall_ms()};
    sandbox.updated_at = sandbox.created_at;
    idle_restart_clocks(&sandbox.clocks, sandbox.created_at);
    id_new(sandbox.id, SANDBOX_ID_PREFIX);
    text_copy(sandbox.org_id, ID_SIZE, org_id);
    return sandbox;
}

static bool check_same(uint32_t asked, uint32_t saved, const char *field, const char *advice,
                       struct refusal *why)
{
    return !asked || asked == saved ||
           refuse_field(why, field, "%s must be the snapshot's, %u%s", field, saved, advice);
}

static bool check_shape(const struct resources *asked, const struct checkpoint *checkpoint,
                        bool memory, struct refusal *why)
{
    static const char advice[] = ", unless restore_memory is false";
    const struct resources *saved = &checkpoint->resources;
    return check_same(asked->disk_mib, saved->disk_mib, "resources.disk_mib", "", why) &&
           (!memory || (check_same(asked->vcpus, saved->vcpus, "resources.vcpu", advice, why) &&
                        check_same(asked->memory_mib, saved->memory_mib, "resources.memory_mib",
                                   advice, why)));
}

static bool inherit_from_checkpoint(struct transaction *tx, const struct sandbox_request *request,
                                    struct sandbox *sandbox, struct operation *operation,
                                    struct refusal *why)
{
    autocheckpoint struct checkpoint checkpoint = {0};
    if (!store_find_checkpoint(tx, sandbox->org_id, "", request->template_reference, &checkpoint,
                               &why->error))
        return false;
    if (checkpoint.state != CHECKPOINT_READY)
        return fail(&why->error, ERR_CONFLICT, "the snapshot is still being taken");
    operation->memory = checkpoint.has_memory && !request->disk_only;
    text_copy(operation->checkpoint_id, ID_SIZE, checkpoint.id);
    text_copy(sandbox->checkpoint_id, ID_SIZE, checkpoint.id);
    text_copy(sandbox->template_reference, TEMPLATE_REFERENCE_SIZE, checkpoint.template_reference);
    text_copy(sandbox->template_digest, DIGEST_SIZE, checkpoint.template_digest);
    sandbox->allocated = resources_or(request->resources, checkpoint.resources);
    json_object_update_missing(sandbox->env, checkpoint.env);
    return check_shape(&request->resources, &checkpoint, operation->memory, why) &&
           check_sandbox_env(sandbox->env, why) &&
           exposures_inherit(tx, sandbox, checkpoint.heritage, &why->error);
}

static bool admit_sandbox(struct control *control, struct transaction *tx,
                          const struct order *order, struct sandbox *sandbox,
                          struct operation *operation, struct refusal *why)
{
    (void)control;
    const struct sandbox_request *request = order->request;
    *sandbox = sandbox_draft(order->org_id);
    sandbox->requested = request->resources;
    sandbox->allocated = resources_or(request->resources, RESOURCES_USUAL);
    sandbox->env = request->env ? json_copy(request->env) : json_object();
    sandbox->metadata = request->metadata ? json_incref(request->metadata) : json_object();
    sandbox->network_policy = json_incref(request->network_policy);
    sandbox->idle_policy = request->idle_policy ? idle_policy_to_json(request->idle_policy) : NULL;
    sandbox->ingress = json_incref(request->ingress);
    sandbox->lifetime_ms = request->lifetime_ms;
    sandbox->deadline = request->deadline;
    text_copy(sandbox->name, sizeof(sandbox->name), request->name ? request->name : "");
    text_copy(sandbox->template_reference, TEMPLATE_REFERENCE_SIZE, request->template_reference);
    text_copy(sandbox->wanted_runtime, WORD_SIZE, request->runtime ? request->runtime : "");
    return (!id_valid(request->template_reference, CHECKPOINT_ID_PREFIX) ||
            inherit_from_checkpoint(tx, request, sandbox, operation, why)) &&
           egress_claim_secrets(tx, sandbox, why);
}

bool control_create(struct control *control, const struct caller *caller,
                    const struct sandbox_request *request, const struct submission *submission,
                    struct operation *out, struct refusal *why)
{
    json_auto_t *policy = NULL;
    if (!check_sandbox_request(request, control->min_memory_mib, why) ||
        !egress_compose(request->network_policy, request->egress_profiles, control->egress_profiles,
                        &policy, why) ||
        !egress_check_sealed(control, caller->org_id, policy, why))
        return false;
    struct sandbox_request composed = *request;
    composed.network_policy = policy;
    const struct order order = {.org_id = caller->org_id,
                                .verb = VERB_CREATE,
                                .prepare = admit_sandbox,
                                .request = &composed};
    return submit(control, &order, submission, out, why);
}
