/* The routes of commands and processes. */
#include "api/data/data.h"
#include "api/native/objects.h"
#include "api/native/page.h"
#include "api/native/requests.h"
#include "api/render.h"
#include "base/base64.h"
#include "base/text.h"
#include "http/sse.h"

#include <signal.h>

bool create_command(struct call *call)
{
    json_auto_t *body = NULL;
    struct session_target target = {SESSION_PROCESS};
    if (!call_read_json(call, &body) || !parse_command(body, &target.command, &call->problem))
        return false;
    bool streams = sse_wanted(call->exchange);
    if (streams && target.command.cols)
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "pty",
                            "a command with a pty needs a WebSocket, not an event stream");
    json_auto_t *described = session_target_to_json(&target);
    const struct request_key key = call_key(call, described);
    autosession struct session session = {0};
    char token[TOKEN_SIZE];
    if (!control_create_session(call->control, &call->caller, call->sandbox_id, &target, &key,
                                &session, token, &call->problem.why))
        return false;
    json_auto_t *rendered = render_command(&session, token);
    if (!streams)
        return call_respond(call, STATUS_CREATED, json_incref(rendered));
    guard_note_result(&call->guard, rendered);
    data_stream_command(call->control, call->exchange, &session, rendered);
    return true;
}

bool exec_command(struct call *call)
{
    json_auto_t *body = NULL;
    struct exec_request request = {0};
    autoexec struct exec_result result = {0};
    bool ran =
        call_read_json(call, &body) && parse_exec(body, &request, &call->problem) &&
        control_exec(call->control, &call->caller, call->sandbox_id, &request.command,
                     buf_slice(&request.input), &result, call_wait(call), &call->problem.why);
    buf_free(&request.input);
    return ran && call_respond(call, STATUS_OK, render_exec_result(&result, request.base64_output));
}

static void add_process(void *context, const struct process_info *process)
{
    struct page *page = context;
    if (!page->more)
        page_add(page, process->id, render_process(process));
}

bool list_processes(struct call *call)
{
    autopage struct page page = {0};
    bool all = false;
    return call_query_flag(call, "include_exited", &all) && page_open(call, "processes", &page) &&
           (all ? control_list_all_processes : control_list_processes)(
               call->control, &call->caller, (struct process_address){call->sandbox_id, page.after},
               page.limit + 1, add_process, &page, call_wait(call), &call->problem.why) &&
           page_respond(call, &page);
}

static struct process_address address_of(const struct call *call)
{
    return (struct process_address){call->sandbox_id, call->process_id};
}

static void keep_process(void *context, const struct process_info *process)
{
    json_t **kept = (json_t **)context;
    json_decref(*kept);
    *kept = render_process(process);
}

bool get_process(struct call *call)
{
    json_auto_t *process = NULL;
    return control_get_process(call->control, &call->caller, address_of(call), keep_process,
                               (void *)&process, call_wait(call), &call->problem.why) &&
           call_respond(call, STATUS_OK, json_incref(process));
}

static void describe_writer(void *body, const struct process_info *process)
{
    json_object_set_new(body, "process", render_process(process));
}

static void add_output(void *body, const struct process_event *event)
{
    bool gap = event->type == PROCESS_EVENT_GAP;
    json_object_set_new(body, "next_after", json_integer((json_int_t)event->seq - gap));
    if (gap) {
        /* A gap that leads to the first chunk is a replay, and loses nothing. */
        json_object_set_new(body, "dropped", json_boolean(event->seq > 1));
        return;
    }
    autobuf struct buf encoded = {0};
    base64_encode(&encoded, event->data);
    json_array_append_new(json_object_get(body, "chunks"),
                          json_pack("{sI ss ss}", "seq", (json_int_t)event->seq, "stream",
                                    event->type == PROCESS_EVENT_STDOUT ? "stdout" : "stderr",
                                    "data_base64", buf_text(&encoded)));
}

bool get_process_output(struct call *call)
{
    const char *after = url_query(&call->exchange->url, "after");
    struct output_reader reader = {.describe = describe_writer, .take = add_output};
    if (after && !text_to_number(after, INT64_MAX, &reader.after_seq))
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "after",
                            "after must be an integer from 0 to 2^63-1");
    json_auto_t *body = reader.context =
        json_pack("{sn s[] sb sI}", "process", "chunks", "dropped", false, "next_after",
                  (json_int_t)reader.after_seq);
    if (!control_read_output(call->control, &call->caller, address_of(call), &reader,
                             call_wait(call), &call->problem.why))
        return false;
    json_object_set_new(body, "last_seq", json_integer((json_int_t)reader.last_seq));
    return call_respond(call, STATUS_OK, json_incref(body));
}

static bool send_signal(struct call *call, int signal)
{
    return control_signal_process(call->control, &call->caller, address_of(call), signal,
                                  call_wait(call), &call->problem.why) &&
           call_respond_ok(call);
}

bool signal_process(struct call *call)
{
    json_auto_t *body = NULL;
    int signal = 0;
    return call_read_json(call, &body) && parse_signal(body, &signal, &call->problem) &&
           send_signal(call, signal);
}

bool kill_process(struct call *call)
{
    return send_signal(call, SIGKILL);
}
