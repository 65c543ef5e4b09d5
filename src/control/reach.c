#include "control/reach.h"

#include "base/clock.h"
#include "control/cluster/member.h"
#include "control/cluster/peers.h"
#include "control/internal.h"

enum {
    /* A long wait for decisions is asked for in parts, so that a worker's silence shows. */
    DECISIONS_PATIENCE_MS = 5 * 1000
};

static bool has_machine(const struct control *control, const struct sandbox *sandbox)
{
    return sandbox->machine_id[0] && (!control->cluster || sandbox->node_id[0]);
}

static struct peer_request request_about(const struct sandbox *sandbox, enum peer_type type)
{
    struct peer_request request = {.type = type, .patience_ms = PEER_PATIENCE_MAX_MS};
    text_copy(request.org_id, ID_SIZE, sandbox->org_id);
    text_copy(request.sandbox_id, ID_SIZE, sandbox->id);
    text_copy(request.machine_id, ID_SIZE, sandbox->machine_id);
    return request;
}

/* For the frame that ends an answer. */
static bool conclude(struct peer_call *call, const struct wire_message *answer, struct error *err)
{
    call->reusable = answer->type == WIRE_OK || answer->type == WIRE_ERROR;
    return wire_expect(answer, WIRE_OK, err);
}

bool reach_dial(struct control *control, const struct sandbox *sandbox, struct watch *watch,
                struct guest_link *out, struct wait wait, struct refusal *why)
{
    struct error *err = &why->error;
    if (!has_machine(control, sandbox))
        return fail(err, ERR_CLOSED, "the VM is not running");
    if (is_own_node(control, sandbox->node_id))
        return control->node->op->dial(control->node, sandbox->machine_id, out, wait, err);

    struct peer_request request = request_about(sandbox, PEER_DIAL);
    request.use = watch->use;
    request.stream = watch->stream;
    text_copy(request.sole_session_id, ID_SIZE, watch->sole_session_id);
    autopeercall struct peer_call *call = NULL;
    struct wire_message answer;
    if (!peer_call_begin(control->peers, sandbox->node_id, &request, &call, &answer, wait, err))
        return false;
    call->reusable = answer.type == WIRE_ERROR;
    if (!peer_expect_ok(&answer, why))
        return false;
    watch->uses_on_worker = wire_number(&answer, PEER_TAG_COUNT);
    return peer_link_open(control, &call, out, err);
}

bool reach_was_lost(const struct guest_link *link)
{
    return peer_link_was_lost(link);
}

bool reach_measure(struct control *control, const struct sandbox *sandbox,
                   struct machine_stats *out, struct wait wait, struct error *err)
{
    if (!has_machine(control, sandbox))
        return fail(err, ERR_CLOSED, "the VM is not running");
    if (is_own_node(control, sandbox->node_id))
        return control->node->op->measure(control->node, sandbox->machine_id, out, wait, err);

    const struct peer_request request = request_about(sandbox, PEER_MEASURE);
    autopeercall struct peer_call *call = NULL;
    struct wire_message answer;
    if (!peer_call_begin(control->peers, sandbox->node_id, &request, &call, &answer, wait, err) ||
        !conclude(call, &answer, err))
        return false;
    peer_get_stats(&answer, out);
    return true;
}

static bool fetch_decisions(struct control *control, const char *worker_id,
                            const struct peer_request *request, json_t *decisions, struct wait wait,
                            struct error *err)
{
    autopeercall struct peer_call *call = NULL;
    struct wire_message answer;
    if (!peer_call_begin(control->peers, worker_id, request, &call, &answer, wait, err))
        return false;
    while (answer.type == PEER_DECISION && json_array_size(decisions) < request->limit) {
        json_auto_t *decision = NULL;
        if (!json_parse(wire_bytes(&answer, PEER_TAG_BYTES), &decision, err) ||
            !json_is_object(decision))
            return fail(err, ERR_PROTOCOL, "the worker sent a malformed decision");
        json_array_append(decisions, decision);
        if (!peer_call_receive(call, &answer, wait, err))
            return false;
    }
    return conclude(call, &answer, err);
}

bool reach_decisions(struct control *control, const struct sandbox *sandbox, uint64_t after,
                     size_t limit, json_t **out, struct wait wait, struct error *err)
{
    if (!has_machine(control, sandbox))
        return fail(err, ERR_NOT_FOUND, "the sandbox has no machine");
    if (is_own_node(control, sandbox->node_id))
        return control->node->op->read_decisions(control->node, sandbox->machine_id, after, limit,
                                                 out, wait, err);

    struct peer_request request = request_about(sandbox, PEER_READ_DECISIONS);
    request.patience_ms = DECISIONS_PATIENCE_MS;
    request.after = after;
    request.limit = limit;
    json_auto_t *decisions = json_array();
    do {
        if (!fetch_decisions(control, sandbox->node_id, &request, decisions, wait, err))
            return false;
    } while (!json_array_size(decisions) && clock_steady_ms() < wait.deadline_ms);
    *out = json_incref(decisions);
    return true;
}

static void choose_workers(struct control *control, struct template_scout *scout)
{
    autoworkers struct worker_list workers = {0};
    struct error none;
    scout->chosen = true;
    if (!workers_list(control, &workers, &none))
        return;
    for (size_t i = 0; i < workers.count && scout->count < SCOUTED_WORKERS_MAX; i++)
        if (workers.worker[i].state == WORKER_READY)
            text_copy(scout->worker_id[scout->count++], ID_SIZE, workers.worker[i].id);
}

static bool ask_about_template(struct control *control, struct template_scout *scout,
                               const struct machine_spec *spec, struct template_usage *out)
{
    const struct peer_request request = {.type = PEER_INSPECT_TEMPLATE, .spec = *spec};
    autopeercall struct peer_call *call = NULL;
    struct wire_message answer;
    char runtime[WORD_SIZE];
    struct error err;
    return peer_call_begin(control->peers, scout->worker_id[scout->next], &request, &call, &answer,
                           wait_for(0), &err) &&
           conclude(call, &answer, &err) && peer_get_template(&answer, runtime, out, &err) &&
           text_copy(scout->runtime, WORD_SIZE, runtime);
}

void reach_template(struct control *control, struct template_scout *scout,
                    const struct machine_spec *spec, struct template_usage *out)
{
    if (control->node) {
        control->node->op->inspect_template(control->node, spec, out);
        return;
    }
    if (!scout->chosen)
        choose_workers(control, scout);
    for (; scout->next < scout->count; scout->next++)
        if (ask_about_template(control, scout, spec, out))
            return;
    *out = (struct template_usage){0};
}
