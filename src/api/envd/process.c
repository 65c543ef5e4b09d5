/* The Process service. */
#include "api/e2b/objects.h"
#include "api/envd/process_events.h"
#include "api/envd/process_requests.h"
#include "base/clock.h"
#include "base/text.h"
#include "control/spawn.h"

#include <signal.h>

enum {
    LISTED_MAX = 4096, /* more than an agent runs */
    INPUT_STALL_MS = 10 * 60 * 1000,
    DEATH_WAIT_MS = 2 * 1000,
};

static bool start_command(struct envd_call *call, const struct start_request *request,
                          struct attachment *out)
{
    struct command command = request->command;
    command.user = call->user;
    if (call->wait.deadline_ms != WAIT_NO_DEADLINE) {
        int64_t left_ms = call->wait.deadline_ms - clock_steady_ms();
        command.timeout_ms = (uint64_t)MAX_OF(left_ms, 1);
    }
    json_auto_t *env = e2b_identity_env(call->address.sandbox_id, call->template_id);
    return control_spawn(call->control, &call->owner, call->address.sandbox_id, &command,
                         &(struct command_marks){request->tag, env}, out, call->wait, &call->why);
}

/* Clients run everything through /bin/bash, which small images lack. */
static bool start_with_any_shell(struct envd_call *call, struct start_request *request,
                                 struct attachment *out)
{
    json_t *argv = request->command.argv;
    if (start_command(call, request, out))
        return true;
    if (call->why.error.kind != ERR_NOT_FOUND ||
        !text_equal(json_string_value(json_array_get(argv, 0)), "/bin/bash"))
        return false;
    attachment_close(out);
    json_array_set_new(argv, 0, json_string("/bin/sh"));
    return start_command(call, request, out);
}

static bool handle_start(struct rpc *rpc)
{
    struct error *err = rpc_error(rpc);
    autostart struct start_request request = {0};
    if (!start_request_parse(rpc->request, &request, err))
        return false;
    autodetach struct attachment attachment = {0};
    if (!start_with_any_shell(rpc->call, &request, &attachment)) {
        /* For a missing program or folder. Clients take not_found to be about a process. */
        if (err->kind == ERR_NOT_FOUND)
            err->kind = ERR_INVALID;
        return false;
    }
    attachment.stream.terminal = request.command.cols != 0;
    return process_events_relay(rpc, &attachment.stream, attachment.watch);
}

/* A connection to a running process. Start from {0}. */
struct joined {
    struct visit visit;
    struct process_stream stream;
};

#define autoleave __attribute__((cleanup(leave)))

static void leave(struct joined *joined)
{
    process_stream_free(&joined->stream);
    visit_end(&joined->visit);
}

/* To the process that `message` names. */
static bool join(struct rpc *rpc, const json_t *message, enum process_role role, struct joined *out)
{
    struct envd_call *call = rpc->call;
    struct visit *visit = &out->visit;
    struct process_selector selector;
    return message_process(message, &selector, rpc_error(rpc)) && rpc_visit(rpc, visit) &&
           (process_join(visit->link.fd, selector, role, &out->stream, visit->wait,
                         rpc_error(rpc)) ||
            visit_failed(visit, &call->why));
}

static bool handle_connect(struct rpc *rpc)
{
    autoleave struct joined joined = {0};
    return join(rpc, rpc->request, PROCESS_READER, &joined) &&
           process_events_relay(rpc, &joined.stream, joined.visit.watch);
}

/* Sends one control, and waits until it has taken effect. */
static bool apply(struct rpc *rpc, struct joined *joined, const struct process_control *control,
                  struct wait wait)
{
    struct error *err = rpc_error(rpc);
    struct process_event answer;
    /* A process that has ended takes nothing more, but that it has is still there to be read. */
    if ((!process_send(&joined->stream, control, wait, err) && err->kind != ERR_CLOSED) ||
        !process_next(&joined->stream, &answer, wait, err))
        return visit_failed(&joined->visit, &rpc->call->why);
    if (answer.type == PROCESS_EVENT_ACCEPTED)
        return true;
    if (answer.type == PROCESS_EVENT_EXITED)
        return fail(err, ERR_NOT_FOUND, "the command has ended");
    if (answer.type != PROCESS_EVENT_REFUSED)
        return fail(err, ERR_PROTOCOL, "the guest sent output that was not asked for");
    char cause[ERROR_TEXT_SIZE];
    text_printable(cause, sizeof(cause), answer.data.data, answer.data.size);
    return fail(err, control->type == PROCESS_CONTROL_RESIZE ? ERR_INVALID : ERR_PRECONDITION, "%s",
                cause);
}

static bool feed(struct rpc *rpc, struct joined *joined, struct slice input)
{
    for (struct reader rest = rd_start(input); rest.left;) {
        const struct process_control control = {
            .type = PROCESS_CONTROL_INPUT,
            .data = rd_take(&rest, MIN_OF(rest.left, PROCESS_INPUT_MAX_SIZE))};
        if (!apply(rpc, joined, &control, wait_within(rpc->call->wait, INPUT_STALL_MS)))
            return false;
    }
    return true;
}

static bool handle_send_input(struct rpc *rpc)
{
    autobuf struct buf input = {0};
    autoleave struct joined joined = {0};
    return rpc_finish(rpc, message_input(rpc->request, &input, rpc_error(rpc)) &&
                               join(rpc, rpc->request, PROCESS_CONTROLLER, &joined) &&
                               feed(rpc, &joined, buf_slice(&input)));
}

/* One message of StreamInput. A keepalive has neither field. */
static bool take_streamed(struct rpc *rpc, struct joined *joined)
{
    struct error *err = rpc_error(rpc);
    json_t *start = NULL, *data = NULL;
    if (!message_object(rpc->request, "start", &start, err) ||
        !message_object(rpc->request, "data", &data, err))
        return false;
    if (start) {
        leave(joined);
        return join(rpc, start, PROCESS_CONTROLLER, joined);
    }
    if (data && !joined->visit.watch)
        return fail(err, ERR_INVALID, "a start must name the process before any data");
    autobuf struct buf input = {0};
    return !data || (message_input(data, &input, err) && feed(rpc, joined, buf_slice(&input)));
}

static bool handle_stream_input(struct rpc *rpc)
{
    autoleave struct joined joined = {0};
    while (rpc->request)
        if (!take_streamed(rpc, &joined) || !rpc_receive(rpc))
            return false;
    rpc_put(rpc, json_object());
    return true;
}

static bool join_and_apply(struct rpc *rpc, const struct process_control *control)
{
    autoleave struct joined joined = {0};
    if (!join(rpc, rpc->request, PROCESS_CONTROLLER, &joined) ||
        !apply(rpc, &joined, control, joined.visit.wait))
        return false;
    /* So that the client's next call does not find it still there. It may be slow to die. */
    struct process_event exit;
    if (control->signal == SIGKILL)
        IGNORE(process_next(&joined.stream, &exit, wait_within(rpc->call->wait, DEATH_WAIT_MS),
                            rpc_error(rpc)));
    return true;
}

static bool handle_close_stdin(struct rpc *rpc)
{
    return join_and_apply(rpc, &(struct process_control){PROCESS_CONTROL_CLOSE_STDIN});
}

static bool handle_send_signal(struct rpc *rpc)
{
    struct process_control control = {PROCESS_CONTROL_SIGNAL};
    return message_signal(rpc->request, &control.signal, rpc_error(rpc)) &&
           join_and_apply(rpc, &control);
}

static bool handle_update(struct rpc *rpc)
{
    struct process_control control = {PROCESS_CONTROL_RESIZE};
    return message_pty(rpc->request, &control.cols, &control.rows, rpc_error(rpc)) &&
           join_and_apply(rpc, &control);
}

static void put_process(void *rpc, const struct process_info *info)
{
    struct reader argv = rd_start(info->argv);
    json_t *program = json_repaired_string(rd_string(&argv));
    json_t *args = json_array();
    while (argv.left)
        json_array_append_new(args, json_repaired_string(rd_string(&argv)));
    json_t *envs = json_object();
    for (struct reader env = rd_start(info->env); env.left;) {
        autobuf struct buf variable = {0};
        utf8_repair(&variable, rd_string(&env));
        const char *name = buf_text(&variable);
        const char *equals = strchr(name, '=');
        if (equals)
            json_object_setn_new(envs, name, (size_t)(equals - name), json_string(equals + 1));
    }
    rpc_put_item(rpc, json_pack("{sI so* s{so so so so*}}", "pid", (json_int_t)info->pid, "tag",
                                info->tag.size ? json_repaired_string(info->tag) : NULL, "config",
                                "cmd", program, "args", args, "envs", envs, "cwd",
                                info->cwd.size ? json_repaired_string(info->cwd) : NULL));
}

static bool handle_list(struct rpc *rpc)
{
    autovisit struct visit visit = {0};
    if (!rpc_visit(rpc, &visit))
        return false;
    rpc_begin_list(rpc, "processes");
    if (!process_list(visit.link.fd, "", LISTED_MAX, put_process, rpc, visit.wait, rpc_error(rpc)))
        return visit_failed(&visit, &rpc->call->why);
    rpc_end_list(rpc);
    return true;
}

const struct rpc_method process_methods[] = {
    {"Start", handle_start, true},
    {"Connect", handle_connect, true},
    {"List", handle_list},
    {"SendInput", handle_send_input},
    {"StreamInput", handle_stream_input, true},
    {"CloseStdin", handle_close_stdin},
    {"SendSignal", handle_send_signal},
    {"Update", handle_update},
    {0},
};
