#include "cli/mcp/execution.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/grant.h"
#include "cli/interrupt.h"
#include "cli/sandboxes.h"

enum {
    INPUT_CHUNK_SIZE = 48 * KIB,
    /* For the start, and beyond the timeout, which is the guest's to enforce. */
    GUEST_WAIT_MS = 60 * 1000,
    GLANCE_MS = 1000,
    RETURN_RETRY_MS = 200,
    POLL_MS = 250,
    CLOSE_WAIT_MS = 100,
    KILL_WAIT_MS = 15 * 1000,
};

struct follower {
    struct execution *execution;
    struct mcp_call *call;
    struct call start; /* its key gives the same process again */
    struct transport transport;
    struct websocket *socket;
    struct wait wait;
    struct slice input; /* what is yet to be sent */
    json_int_t input_seq;
    bool input_open, awaits_receipt, is_glancing;
};

void execution_free(struct execution *execution)
{
    excerpt_free(&execution->out);
    excerpt_free(&execution->errors);
    json_decref(execution->end);
}

static char *process_path(const struct execution *execution, const struct mcp_call *call,
                          const char *suffix)
{
    autofree char *processes = sandbox_path(call->sandbox.id, "/processes");
    return item_path(processes, execution->process_id, suffix);
}

bool execution_kill(const struct execution *execution, struct mcp_call *call, struct error *err)
{
    autofree char *path = process_path(execution, call, ":kill");
    return client_call(&call->client, &(struct call){"POST", path, .timeout_ms = KILL_WAIT_MS},
                       NULL, err);
}

static bool take_output(struct execution *execution, const json_t *piece, const char *stream,
                        struct error *err)
{
    /* A new connection starts at the oldest output that the guest still has. */
    json_int_t seq = json_integer_value(json_object_get(piece, "seq"));
    if (seq <= execution->seq)
        return true;
    execution->lost_output |= seq - 1 > execution->seq;
    execution->seq = seq;
    autobuf struct buf data = {0};
    if (!base64_decode(&data, text_slice(reply_text(piece, "data_base64"))))
        return fail(err, ERR_PROTOCOL, "the server sent output that is not base64");
    excerpt_add(text_equal(stream, "stderr") ? &execution->errors : &execution->out,
                buf_slice(&data));
    return true;
}

bool execution_catch_up(struct execution *execution, struct mcp_call *call, int64_t patience_ms,
                        struct error *err)
{
    const int64_t leave_by = clock_steady_ms() + patience_ms;
    /* Once time is up, we take what it had said by then and no more: it may never stop talking. */
    for (json_int_t goal = INT64_MAX; clock_steady_ms() < leave_by + GUEST_WAIT_MS;) {
        autofree char *suffix = must_format("/output?after=%lld", execution->seq);
        autofree char *path = process_path(execution, call, suffix);
        json_auto_t *batch = NULL;
        if (!client_get(&call->client, path, &batch, err))
            return false;
        const json_t *chunks = json_object_get(batch, "chunks");
        for (size_t i = 0; i < json_array_size(chunks); i++) {
            const json_t *chunk = json_array_get(chunks, i);
            if (!take_output(execution, chunk, reply_text(chunk, "stream"), err))
                return false;
        }
        json_t *process = json_object_get(batch, "process");
        json_int_t last = json_integer_value(json_object_get(batch, "last_seq"));
        bool has_all = execution->seq >= last || !json_array_size(chunks);
        execution->lost_output |= json_is_true(json_object_get(batch, "dropped"));
        if (has_all && json_object_get(process, "exit_code")) {
            json_object_set(process, "status", json_object_get(process, "exit_status"));
            execution->end = json_incref(process);
            break;
        }
        if (clock_steady_ms() >= leave_by) {
            goal = MIN_OF(goal, last);
            if (has_all || execution->seq >= goal)
                break;
        } else if (has_all && !wait_sleep(POLL_MS, wait_until_canceled(call->cancel), err)) {
            return false;
        }
    }
    return true;
}

/* One frame at a time, each after the receipt for the last. */
static void send_input(struct follower *follower)
{
    size_t size = MIN_OF(follower->input.size, INPUT_CHUNK_SIZE);
    autobuf struct buf encoded = {0}, text = {0};
    base64_encode(&encoded, (struct slice){follower->input.data, size});
    follower->input = (struct slice){follower->input.data + size, follower->input.size - size};
    json_auto_t *frame =
        json_pack("{ss sI ss*}", "type", size ? "input" : "close_stdin", "seq",
                  ++follower->input_seq, "data_base64", size ? buf_text(&encoded) : NULL);
    json_append(&text, frame);
    websocket_queue_text(follower->socket, buf_slice(&text));
    follower->awaits_receipt = true;
}

static bool take_error(struct follower *follower, const json_t *event, struct error *err)
{
    /* It answers a frame: the command has closed its input, or has ended. */
    if (*reply_detail(event, "seq")) {
        follower->input_open = follower->awaits_receipt = false;
        return true;
    }
    const char *message = reply_text(event, "message");
    if (text_equal(reply_text(event, "code"), "session_already_attached"))
        return fail(err, ERR_CLOSED, "%s", message);
    if (*follower->execution->process_id)
        return fail(err, ERR_CONFLICT, "the command was cut off, as by a rollback or a crash: %s",
                    message);
    bool is_missing = text_equal(reply_detail(event, "cause"), "not_found");
    return fail(err, is_missing ? ERR_NOT_FOUND : ERR_INVALID, "the command did not start: %s",
                message);
}

static bool take_event(struct follower *follower, json_t *event, struct error *err)
{
    struct execution *execution = follower->execution;
    const char *type = reply_text(event, "type");
    if (text_equal(type, "stdout") || text_equal(type, "stderr"))
        return take_output(execution, event, type, err);
    if (text_equal(type, "error"))
        return take_error(follower, event, err);
    if (text_equal(type, "closed"))
        return text_equal(reply_text(event, "reason"), "backend_reconnecting")
                   ? fail(err, ERR_CLOSED, "the server went away")
                   : fail(err, ERR_CONFLICT, "the sandbox was deleted while the command ran");
    if (text_equal(type, "process_started")) {
        text_copy(execution->process_id, ID_SIZE, reply_text(event, "process_id"));
        follower->wait.cancel_fd = follower->call->cancel;
        interrupts_redirect(follower->call->cancel);
    } else if (text_equal(type, "input_accepted") || text_equal(type, "control_accepted")) {
        follower->awaits_receipt = false;
        follower->input_open &= text_equal(type, "input_accepted");
    } else if (text_equal(type, "process_exited")) {
        execution->end = json_incref(event);
    }
    return true;
}

static bool next_event(struct follower *follower, json_t **out, struct error *err)
{
    struct websocket_message message;
    /* Output that never pauses would otherwise keep us from noticing that the wait has ended. */
    while (wait_sleep(0, follower->wait, err) && websocket_flush(follower->socket, err)) {
        if (websocket_receive(follower->socket, &message, wait_for(0), err))
            return json_parse(message.data, out, err);
        short events = websocket_backlog(follower->socket) ? POLLIN | POLLOUT : POLLIN;
        if (err->kind != ERR_TIMEOUT ||
            !wait_fd(websocket_fd(follower->socket), events, follower->wait, err))
            break;
    }
    return false;
}

static bool converse(struct follower *follower, struct error *err)
{
    autogrant struct grant grant = {0};
    if (!grant_obtain(&follower->call->client, &follower->start, &grant, err) ||
        !grant_connect(&grant, "", &follower->transport, &follower->socket, err))
        return false;
    while (!follower->execution->end) {
        json_auto_t *event = NULL;
        if (!next_event(follower, &event, err))
            return false;
        if (!take_event(follower, event, err))
            return false;
        if (!*follower->execution->process_id || follower->awaits_receipt)
            continue;
        if (follower->input_open) {
            send_input(follower);
        } else if (mcp_flag(follower->call, "background") && !follower->is_glancing) {
            follower->is_glancing = true;
            follower->wait = wait_within(follower->wait, GLANCE_MS);
        }
    }
    return true;
}

/* A background command that has all its input needs us no more, whatever ends the glance. */
static bool is_launched(const struct follower *follower, const struct error *err)
{
    return follower->is_glancing && (err->kind == ERR_TIMEOUT || err->kind == ERR_CLOSED);
}

static void hang_up(struct follower *follower)
{
    if (follower->socket)
        websocket_close(follower->socket, WEBSOCKET_NORMAL, wait_for(CLOSE_WAIT_MS));
    websocket_drop(&follower->socket);
    follower->socket = NULL;
    transport_free(&follower->transport);
}

/* With input on its way there is no telling how much of it arrived, so that ends the command. */
static bool outlast_restart(struct follower *follower, struct error *err)
{
    if (err->kind != ERR_CLOSED)
        return false;
    hang_up(follower);
    struct wait wait = wait_within(follower->wait, SERVER_RETURN_WAIT_MS);
    wait.cancel_fd = follower->call->session->ending;
    struct error ignored = {0};
    return wait_sleep(RETURN_RETRY_MS, wait, &ignored) &&
           client_await_server(&follower->call->client, wait, &ignored) &&
           !follower->awaits_receipt;
}

bool execution_run(struct execution *execution, struct mcp_call *call, const json_t *request,
                   json_int_t timeout_seconds, struct error *err)
{
    if (!wait_sleep(0, wait_until_canceled(call->cancel), err))
        return false;
    char key[ID_SIZE];
    id_new(key, "cli_");
    autofree char *path = sandbox_path(call->sandbox.id, "/commands");
    const json_t *input = json_object_get(call->arguments, "stdin");
    struct follower follower = {
        execution,
        call,
        {"POST", path, request, key},
        .wait = wait_for(GUEST_WAIT_MS + timeout_seconds * 1000),
        .input = {(const uint8_t *)json_string_value(input), json_string_length(input)},
        .input_open = json_string_length(input) > 0,
    };
    /* Until it has started there is nothing to kill, so a cancellation waits for that. */
    interrupts_redirect(-1);
    bool followed = false;
    while (!(followed = converse(&follower, err) || is_launched(&follower, err)) &&
           outlast_restart(&follower, err))
        continue;
    hang_up(&follower);
    interrupts_redirect(-1);
    struct error ignored = {0};
    if (!followed && *execution->process_id)
        IGNORE(execution_kill(execution, call, &ignored));
    interrupts_redirect(call->cancel);
    if (!followed && err->kind == ERR_TIMEOUT)
        return fail_wrap(err, "wait for the %s",
                         follower.input_open ? "command to read its input" : "sandbox");
    return followed;
}
