/* What a worker does for another member. */
#include "control/cluster/peer_relay.h"
#include "control/cluster/peers.h"
#include "control/internal.h"

/* The caller says nothing until it is answered, so a readable socket means that it has left. */
static struct wait patience_of(const struct peer_channel *channel,
                               const struct peer_request *request)
{
    return wait_within(wait_until_canceled(channel->fd), request->patience_ms);
}

static bool check_machine(struct control *control, const struct peer_request *request,
                          struct error *err)
{
    autosandbox struct sandbox sandbox = {0};
    bool found = load_sandbox(control, request->org_id, request->sandbox_id, &sandbox, err);
    if (!found && err->kind != ERR_NOT_FOUND)
        return false;
    /* Each kind is the node's own for a machine that has gone. */
    return (found && text_equal(sandbox.machine_id, request->machine_id) &&
            text_equal(sandbox.node_id, control->node->info.id)) ||
           fail(err, request->type == PEER_READ_DECISIONS ? ERR_NOT_FOUND : ERR_CLOSED,
                "the sandbox has left this VM");
}

/* The idle policy is applied here, and the streams of all replicas meet here, so here they count.
 */
static bool dial(struct control *control, const struct peer_request *request, struct watch **watch,
                 struct guest_link *link, struct wait wait, struct refusal *why)
{
    const char *sole_session_id = request->sole_session_id[0] ? request->sole_session_id : NULL;
    struct node *node = control->node;
    if (!check_machine(control, request, &why->error) ||
        !watch_open(&control->watches, request->org_id, request->sandbox_id, watch, &why->error) ||
        (request->stream && !watch_claim_stream(*watch, sole_session_id, why)))
        return false;
    watch_claim_use(*watch, request->use);
    return node->op->dial(node, request->machine_id, link, wait, &why->error);
}

static bool serve_link(struct control *control, struct peer_channel *channel,
                       const struct peer_request *request)
{
    struct watch *watch = NULL;
    struct guest_link link = {0};
    struct refusal why = {0};
    if (!dial(control, request, &watch, &link, patience_of(channel, request), &why)) {
        access_end(control, &watch);
        peer_put_refusal(&channel->outbox, &why);
        return true;
    }
    peer_put_count(&channel->outbox, WIRE_OK,
                   watches_count_uses(&control->watches, request->sandbox_id, USE_ACCESS));
    struct peer_relay relay = {.channel = channel, .fd = link.fd, .settles = true};
    bool intact = peer_relay_run(&relay, wait_until_canceled(-1), &why.error);
    guest_link_drop(&link);
    access_end(control, &watch);
    intact = intact && peer_relay_close(&relay, wait_for(PEER_SILENCE_MS), &why.error);
    peer_relay_free(&relay);
    return intact;
}

static bool put_stats(struct control *control, const struct peer_request *request, struct buf *out,
                      struct wait wait, struct error *err)
{
    struct machine_stats stats = {0};
    if (!check_machine(control, request, err) ||
        !control->node->op->measure(control->node, request->machine_id, &stats, wait, err))
        return false;
    peer_put_stats(out, &stats);
    return true;
}

static bool put_decisions(struct control *control, const struct peer_request *request,
                          struct buf *out, struct wait wait, struct error *err)
{
    json_auto_t *decisions = NULL;
    if (!check_machine(control, request, err) ||
        !control->node->op->read_decisions(control->node, request->machine_id, request->after,
                                           request->limit, &decisions, wait, err))
        return false;
    for (size_t i = 0; i < json_array_size(decisions); i++) {
        autobuf struct buf text = {0};
        json_append(&text, json_array_get(decisions, i));
        peer_put_bytes(out, PEER_DECISION, buf_slice(&text));
    }
    wire_put_empty(out, WIRE_OK);
    return true;
}

static bool put_answer(struct control *control, const struct peer_request *request, struct buf *out,
                       struct wait wait, struct error *err)
{
    if (request->type == PEER_MEASURE)
        return put_stats(control, request, out, wait, err);
    if (request->type == PEER_READ_DECISIONS)
        return put_decisions(control, request, out, wait, err);
    autofree struct template_usage *usage = must_alloc(sizeof(*usage));
    control->node->op->inspect_template(control->node, &request->spec, usage);
    peer_put_template(out, control->node->info.runtime, usage);
    return true;
}

bool peer_answer(struct control *control, struct peer_channel *channel)
{
    struct wire_message message;
    struct peer_request request;
    struct refusal why = {0};
    struct error *err = &why.error;
    if (!peer_receive_frame(channel, &message, wait_for(PEER_IDLE_MS), err))
        return false;
    bool understood = peer_get_request(&message, &request, err);
    if (understood && request.type == PEER_DIAL) {
        if (!serve_link(control, channel, &request))
            return false;
    } else if (!understood || !put_answer(control, &request, &channel->outbox,
                                          patience_of(channel, &request), err)) {
        peer_put_refusal(&channel->outbox, &why);
    }
    return peer_flush(channel, wait_for(PEER_SILENCE_MS), err);
}
