#include "cli/mcp/protocol.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/mcp/catalogue.h"
#include "cli/mcp/tools.h"

enum {
    PROGRESS_EVERY_MS = 1000,
    CLOSE_WAIT_MS = 10 * 1000,
    CACHE_MS = 60 * 60 * 1000,
};

/* The answers to one line. They go out together, once the last of its holders lets go. */
struct envelope {
    json_t *answers;
    bool is_batch;
    size_t holders;
};

struct mcp_flight {
    json_t *message; /* which `request` points into */
    struct mcp_request request;
    struct envelope *envelope;
    int64_t began_ms, reported_ms;
    bool canceled;
    pthread_t thread;
    int finished;
    struct mcp_call call;
    json_t *_Atomic result; /* the thread's last word */
};

bool mcp_protocol_open(struct mcp_protocol *protocol, struct mcp_session *session,
                       struct error *err)
{
    if (!event_open(&protocol->finished, err))
        return false;
    protocol->session = session;
    protocol->catalogue = mcp_catalogue(MCP_2026_07_28);
    protocol->instructions = mcp_instructions(session->settings);
    return true;
}

static void post(struct mcp_protocol *protocol, const json_t *message)
{
    json_append(&protocol->outbox, message);
    buf_append_text(&protocol->outbox, "\n");
}

static void let_go(struct mcp_protocol *protocol, struct envelope *envelope)
{
    if (--envelope->holders)
        return;
    if (json_array_size(envelope->answers))
        post(protocol,
             envelope->is_batch ? envelope->answers : json_array_get(envelope->answers, 0));
    json_decref(envelope->answers);
    free(envelope);
}

static void flight_free(struct mcp_flight *flight)
{
    mcp_call_free(&flight->call);
    json_decref(flight->result);
    json_decref(flight->message);
    free(flight);
}

static void *fly(void *context)
{
    struct mcp_flight *flight = context;
    flight->result = mcp_call_perform(&flight->call);
    event_raise(flight->finished);
    return NULL;
}

static struct mcp_flight *find_flight(const struct mcp_protocol *protocol, const json_t *id)
{
    for (size_t i = 0; i < MCP_CALLS_MAX; i++) {
        struct mcp_flight *flight = protocol->flights[i];
        if (flight && !flight->canceled && json_equal(flight->request.id, id))
            return flight;
    }
    return NULL;
}

static void cancel(struct mcp_flight *flight)
{
    if (!flight)
        return;
    flight->canceled = true;
    event_raise(flight->call.cancel);
}

static bool launch(struct mcp_protocol *protocol, struct mcp_flight *flight, struct error *err)
{
    for (size_t i = 0; i < MCP_CALLS_MAX; i++) {
        if (protocol->flights[i])
            continue;
        if (!event_open(&flight->call.cancel, err))
            return false;
        if ((errno = pthread_create(&flight->thread, NULL, fly, flight)))
            return fail_errno(err, "start a thread");
        protocol->flights[i] = flight;
        flight->envelope->holders++;
        return true;
    }
    return fail(err, ERR_LIMIT, "%d calls are under way, which is the limit. Wait for one to end",
                MCP_CALLS_MAX);
}

/* NULL if the answer comes later. What a model can put right is a tool's error, not JSON-RPC's. */
static json_t *call_tool(struct mcp_protocol *protocol, json_t *message,
                         const struct mcp_request *request, struct envelope *envelope)
{
    const char *name = mcp_text(json_object_get(request->params, "name"));
    json_t *given = json_object_get(request->params, "arguments");
    if (!name || (given && !json_is_object(given) && !json_is_null(given)))
        return mcp_error(request, MCP_INVALID_PARAMS,
                         "tools/call takes a name, and an object of arguments");
    const json_t *tool = mcp_catalogue_find(protocol->catalogue, name);
    if (!tool)
        return mcp_error(request, MCP_INVALID_PARAMS, "Unknown tool: %.100s", name);

    struct mcp_flight *flight = must_alloc(sizeof(*flight));
    int64_t now = clock_steady_ms();
    *flight = (struct mcp_flight){json_incref(message),
                                  *request,
                                  envelope,
                                  now,
                                  now,
                                  .finished = protocol->finished,
                                  .call = {protocol->session, name, .cancel = -1}};
    struct error err = {0};
    if (mcp_check_arguments(tool, given, &flight->call.arguments, &err) &&
        launch(protocol, flight, &err))
        return NULL;
    flight_free(flight);
    return mcp_result(request, mcp_tool_error(&err));
}

static json_t *describe_server(const struct mcp_protocol *protocol)
{
    return json_pack("{s{s{}} sO}", "capabilities", "tools", "instructions",
                     protocol->instructions);
}

static json_t *initialize(struct mcp_protocol *protocol, struct mcp_request *request)
{
    const char *wanted = mcp_text(json_object_get(request->params, "protocolVersion"));
    if (!wanted)
        return mcp_error(request, MCP_INVALID_PARAMS, "initialize needs a protocolVersion");
    enum mcp_revision known = mcp_revision_named(wanted);
    protocol->agreed = known != MCP_NO_REVISION && known < MCP_2025_11_25 ? known : MCP_2025_11_25;
    request->revision = protocol->agreed;
    json_t *result = describe_server(protocol);
    json_object_update_new(result, json_pack("{ss so}", "protocolVersion",
                                             mcp_revision_name(protocol->agreed), "serverInfo",
                                             mcp_identity()));
    return mcp_result(request, result);
}

static json_t *cacheable_result(const struct mcp_request *request, json_t *result, int lasts_ms)
{
    if (request->revision >= MCP_2026_07_28)
        json_object_update_new(result,
                               json_pack("{si ss}", "ttlMs", lasts_ms, "cacheScope", "private"));
    return mcp_result(request, result);
}

static json_t *discover(const struct mcp_protocol *protocol, const struct mcp_request *request)
{
    json_t *result = describe_server(protocol);
    json_object_set_new(result, "supportedVersions", mcp_revisions());
    /* The instructions depend on our options, which the next start may change. */
    return cacheable_result(request, result, 0);
}

static json_t *list_tools(const struct mcp_request *request)
{
    if (json_string_length(json_object_get(request->params, "cursor")))
        return mcp_error(request, MCP_INVALID_PARAMS, "the list has one page, and so no cursor");
    return cacheable_result(request, json_pack("{so}", "tools", mcp_catalogue(request->revision)),
                            CACHE_MS);
}

/* NULL if there is none, or none yet. */
static json_t *answer(struct mcp_protocol *protocol, json_t *message, struct envelope *envelope)
{
    struct mcp_request request;
    json_t *refusal = mcp_inspect(message, protocol->agreed, &request);
    if (refusal || !request.method)
        return refusal;
    if (!request.id) {
        if (text_equal(request.method, "notifications/cancelled"))
            cancel(find_flight(protocol, json_object_get(request.params, "requestId")));
        return NULL;
    }
    if (find_flight(protocol, request.id))
        return mcp_error(&request, MCP_INVALID_REQUEST, "a request with this id is under way");
    if (text_equal(request.method, "ping"))
        return mcp_result(&request, json_object());
    if (text_equal(request.method, "initialize"))
        return envelope->is_batch
                   ? mcp_error(&request, MCP_INVALID_REQUEST, "initialize cannot be in a batch")
                   : initialize(protocol, &request);
    if (request.revision == MCP_NO_REVISION)
        return mcp_error(&request, MCP_INVALID_PARAMS,
                         "send initialize first, or name the protocol version in _meta");
    if (text_equal(request.method, "server/discover") && request.revision >= MCP_2026_07_28)
        return discover(protocol, &request);
    if (text_equal(request.method, "tools/list"))
        return list_tools(&request);
    if (text_equal(request.method, "tools/call"))
        return call_tool(protocol, message, &request, envelope);
    return mcp_error(&request, MCP_METHOD_NOT_FOUND, "Method not found: %.100s", request.method);
}

void mcp_protocol_take(struct mcp_protocol *protocol, const struct mcp_lines *lines)
{
    json_auto_t *value = NULL;
    if (!mcp_decode(lines, protocol->agreed, &value)) {
        post(protocol, value);
        return;
    }
    struct envelope *envelope = must_alloc(sizeof(*envelope));
    *envelope = (struct envelope){json_array(), json_is_array(value), .holders = 1};
    json_auto_t *messages = envelope->is_batch ? json_incref(value) : json_pack("[O]", value);
    for (size_t i = 0; i < json_array_size(messages); i++) {
        json_t *reply = answer(protocol, json_array_get(messages, i), envelope);
        if (reply)
            json_array_append_new(envelope->answers, reply);
    }
    let_go(protocol, envelope);
}

void mcp_protocol_collect(struct mcp_protocol *protocol)
{
    event_clear(protocol->finished);
    for (size_t i = 0; i < MCP_CALLS_MAX; i++) {
        struct mcp_flight *flight = protocol->flights[i];
        if (!flight || !flight->result)
            continue;
        pthread_join(flight->thread, NULL);
        if (flight->request.revision < MCP_2025_06_18)
            json_object_del(flight->result, "structuredContent");
        if (!flight->canceled)
            json_array_append_new(flight->envelope->answers,
                                  mcp_result(&flight->request, json_incref(flight->result)));
        let_go(protocol, flight->envelope);
        flight_free(flight);
        protocol->flights[i] = NULL;
    }
}

static void report(struct mcp_protocol *protocol, const struct mcp_flight *flight)
{
    const char *doing = flight->request.revision < MCP_2025_03_26 ? NULL : flight->call.doing;
    json_auto_t *notice =
        json_pack("{ss ss s{sO sI ss*}}", "jsonrpc", "2.0", "method", "notifications/progress",
                  "params", "progressToken", flight->request.progress_token, "progress",
                  (json_int_t)((flight->reported_ms - flight->began_ms) / 1000), "message", doing);
    post(protocol, notice);
}

int64_t mcp_protocol_report_progress(struct mcp_protocol *protocol)
{
    int64_t now = clock_steady_ms(), next_ms = WAIT_NO_DEADLINE;
    /* Reports must not pile up before a client that does not read. */
    bool keeps_up = !protocol->outbox.size;
    for (size_t i = 0; i < MCP_CALLS_MAX; i++) {
        struct mcp_flight *flight = protocol->flights[i];
        if (!flight || flight->canceled || !flight->request.progress_token)
            continue;
        if (now - flight->reported_ms >= PROGRESS_EVERY_MS) {
            flight->reported_ms = now;
            if (keeps_up)
                report(protocol, flight);
        }
        next_ms = MIN_OF(next_ms, flight->reported_ms + PROGRESS_EVERY_MS);
    }
    return next_ms;
}

void mcp_protocol_cancel_all(struct mcp_protocol *protocol)
{
    for (size_t i = 0; i < MCP_CALLS_MAX; i++)
        cancel(protocol->flights[i]);
    event_raise(protocol->session->ending);
}

static bool has_flights(const struct mcp_protocol *protocol)
{
    for (size_t i = 0; i < MCP_CALLS_MAX; i++)
        if (protocol->flights[i])
            return true;
    return false;
}

void mcp_protocol_close(struct mcp_protocol *protocol)
{
    mcp_protocol_cancel_all(protocol);
    struct wait wait = wait_for(CLOSE_WAIT_MS);
    struct error ignored = {0};
    while (has_flights(protocol) && wait_fd(protocol->finished, POLLIN, wait, &ignored))
        mcp_protocol_collect(protocol);
    protocol->session->has_stragglers = has_flights(protocol);
    if (!has_flights(protocol))
        fd_drop(&protocol->finished);
    json_decref(protocol->catalogue);
    json_decref(protocol->instructions);
    buf_free(&protocol->outbox);
}
