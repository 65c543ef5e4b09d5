/* The calls of agent.h that are about processes. */
#include "base/text.h"
#include "wire/agent_call.h"

static bool put_strings(struct buf *out, uint16_t tag, const char *const *strings, size_t max_size,
                        const char *what, struct error *err)
{
    autobuf struct buf packed = {0};
    for (; strings && *strings; strings++) {
        size_t size = strlen(*strings) + 1;
        if (size > max_size - packed.size)
            return fail(err, ERR_INVALID, "the %s is longer than %zu bytes", what, max_size);
        buf_append(&packed, *strings, size);
    }
    wire_put_bytes(out, tag, buf_slice(&packed));
    return true;
}

static bool put_short_text(struct buf *out, uint16_t tag, const char *text, size_t max_size,
                           const char *what, struct error *err)
{
    if (text && strlen(text) > max_size)
        return fail(err, ERR_INVALID, "the %s is longer than %zu bytes", what, max_size);
    wire_put_text(out, tag, text);
    return true;
}

static bool put_process_id(struct buf *out, const char *id, struct error *err)
{
    return put_short_text(out, AGENT_TAG_PROCESS_ID, id, PROCESS_ID_SIZE - 1, "process id", err);
}

static bool put_spec(struct buf *out, const struct process_spec *spec, struct error *err)
{
    size_t env_count = 0;
    while (spec->env && spec->env[env_count])
        env_count++;
    if (spec->listed_env_count)
        wire_put_number(out, AGENT_TAG_UNLISTED_ENV_COUNT, env_count - spec->listed_env_count);
    wire_put_number(out, AGENT_TAG_TIMEOUT_MS, spec->timeout_ms);
    wire_put_number(out, AGENT_TAG_OPEN_STDIN, spec->open_stdin);
    wire_put_number(out, AGENT_TAG_MAKE_CWD, spec->make_cwd);
    wire_put_number(out, AGENT_TAG_COLS, spec->cols);
    wire_put_number(out, AGENT_TAG_ROWS, spec->rows);
    return put_strings(out, AGENT_TAG_ARGV, spec->argv, PROCESS_ARGV_MAX_SIZE, "command", err) &&
           put_strings(out, AGENT_TAG_ENV, spec->env, PROCESS_ENV_MAX_SIZE, "environment", err) &&
           put_short_text(out, AGENT_TAG_CWD, spec->cwd, PROCESS_TEXT_MAX_SIZE, "cwd", err) &&
           put_short_text(out, AGENT_TAG_USER, spec->user, PROCESS_TEXT_MAX_SIZE, "user", err) &&
           put_short_text(out, AGENT_TAG_LABEL, spec->tag, PROCESS_TEXT_MAX_SIZE, "tag", err);
}

void process_stream_free(struct process_stream *stream)
{
    wire_inbox_free(&stream->inbox);
}

/* With `process_id` NULL, the process is a throwaway. */
static bool attach(int fd, const char *process_id, const struct process_spec *spec,
                   uint64_t after_seq, struct process_stream *out, struct wait wait,
                   struct error *err)
{
    after_seq = MIN_OF(after_seq, PROCESS_SEQ_LIMIT);
    *out = (struct process_stream){.fd = fd, .order.next_seq = after_seq + 1};
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_ATTACH);
    wire_put_number(&request, AGENT_TAG_SEQ, after_seq);
    wire_put_number(&request, AGENT_TAG_THROWAWAY, !process_id);
    struct wire_message reply;
    if (put_process_id(&request, process_id, err) && (!spec || put_spec(&request, spec, err)) &&
        agent_send(fd, &request, wait, err) && agent_receive(fd, &out->inbox, &reply, wait, err) &&
        agent_decode_reply(&reply, err) && agent_decode_pid(&reply, &out->pid, err))
        return true;
    process_stream_free(out);
    return false;
}

bool process_attach(int fd, const char *process_id, const struct process_spec *spec,
                    uint64_t after_seq, struct process_stream *out, struct wait wait,
                    struct error *err)
{
    return attach(fd, process_id ? process_id : "", spec, after_seq, out, wait, err);
}

bool process_try(int fd, const struct process_spec *spec, struct process_stream *out,
                 struct wait wait, struct error *err)
{
    return attach(fd, NULL, spec, 0, out, wait, err);
}

bool process_join(int fd, struct process_selector selector, enum process_role role,
                  struct process_stream *out, struct wait wait, struct error *err)
{
    *out = (struct process_stream){.fd = fd};
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_ATTACH);
    wire_put_number(&request, AGENT_TAG_JOIN, role);
    wire_put_number(&request, AGENT_TAG_PID, selector.pid);
    struct wire_message reply;
    if (put_short_text(&request, AGENT_TAG_LABEL, selector.tag, PROCESS_TEXT_MAX_SIZE, "tag",
                       err) &&
        agent_send(fd, &request, wait, err) && agent_receive(fd, &out->inbox, &reply, wait, err) &&
        agent_decode_joined(&reply, out, err))
        return true;
    process_stream_free(out);
    return false;
}

bool process_next(struct process_stream *stream, struct process_event *out, struct wait wait,
                  struct error *err)
{
    struct wire_message message;
    return agent_receive(stream->fd, &stream->inbox, &message, wait, err) &&
           agent_decode_event(&message, &stream->order, out, err);
}

bool process_send(struct process_stream *stream, const struct process_control *control,
                  struct wait wait, struct error *err)
{
    static const uint16_t types[] = {
        [PROCESS_CONTROL_INPUT] = AGENT_CONTROL_INPUT,
        [PROCESS_CONTROL_CLOSE_STDIN] = AGENT_CONTROL_CLOSE_STDIN,
        [PROCESS_CONTROL_SIGNAL] = AGENT_CONTROL_SIGNAL,
        [PROCESS_CONTROL_RESIZE] = AGENT_CONTROL_RESIZE,
    };
    if (control->data.size > PROCESS_INPUT_MAX_SIZE)
        return fail(err, ERR_LIMIT, "input is longer than %d bytes", PROCESS_INPUT_MAX_SIZE);
    autobuf struct buf frame = {0};
    wire_begin(&frame, types[control->type]);
    wire_put_number(&frame, AGENT_TAG_SEQ, control->seq);
    wire_put_bytes(&frame, AGENT_TAG_DATA, control->data);
    wire_put_number(&frame, AGENT_TAG_SIGNAL, (uint64_t)control->signal);
    wire_put_number(&frame, AGENT_TAG_COLS, control->cols);
    wire_put_number(&frame, AGENT_TAG_ROWS, control->rows);
    stream->order.unanswered++;
    return agent_send(stream->fd, &frame, wait, err);
}

static bool list(int fd, uint16_t type, const char *after_id, size_t limit, process_visitor *visit,
                 void *context, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, type);
    wire_put_number(&request, AGENT_TAG_LIMIT, limit);
    if (!put_process_id(&request, after_id, err) || !agent_send(fd, &request, wait, err))
        return false;

    char last_id[PROCESS_ID_SIZE];
    text_copy(last_id, sizeof(last_id), after_id);
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message message;
    for (size_t count = 0; agent_receive(fd, &inbox, &message, wait, err); count++) {
        if (message.type != AGENT_PROCESS)
            return agent_decode_reply(&message, err);
        struct process_info info;
        if (!agent_decode_process(&message, &info, err))
            return false;
        if (count == limit || strcmp(info.id, last_id) <= 0 ||
            (type == AGENT_LIST && info.exit.how != PROCESS_RUNNING))
            return fail(err, ERR_PROTOCOL, "the guest listed a process that was not asked for");
        text_copy(last_id, sizeof(last_id), info.id);
        visit(context, &info);
    }
    return false;
}

bool process_list(int fd, const char *after_id, size_t limit, process_visitor *visit, void *context,
                  struct wait wait, struct error *err)
{
    return list(fd, AGENT_LIST, after_id, limit, visit, context, wait, err);
}

bool process_list_all(int fd, const char *after_id, size_t limit, process_visitor *visit,
                      void *context, struct wait wait, struct error *err)
{
    return list(fd, AGENT_LIST_ALL, after_id, limit, visit, context, wait, err);
}

/* Sends a request whose answer begins with the process that it names. */
static bool ask_about(int fd, struct buf *request, const char *process_id, struct wire_inbox *inbox,
                      struct process_info *out, struct wait wait, struct error *err)
{
    struct wire_message message;
    if (!put_process_id(request, process_id, err) || !agent_send(fd, request, wait, err) ||
        !agent_receive(fd, inbox, &message, wait, err))
        return false;
    if (message.type != AGENT_PROCESS)
        return agent_decode_reply(&message, err) &&
               fail(err, ERR_PROTOCOL, "the guest described no process");
    return agent_decode_process(&message, out, err) &&
           (text_equal(out->id, process_id) ||
            fail(err, ERR_PROTOCOL, "the guest described another process"));
}

bool process_get(int fd, const char *process_id, process_visitor *visit, void *context,
                 struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_GET);
    autoinbox struct wire_inbox inbox = {0};
    struct process_info info;
    if (!ask_about(fd, &request, process_id, &inbox, &info, wait, err))
        return false;
    visit(context, &info);
    return true;
}

bool process_read_output(int fd, const char *process_id, struct output_reader *reader,
                         struct wait wait, struct error *err)
{
    struct process_order order = {.next_seq = MIN_OF(reader->after_seq, PROCESS_SEQ_LIMIT) + 1};
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_OUTPUT);
    wire_put_number(&request, AGENT_TAG_SEQ, order.next_seq - 1);
    autoinbox struct wire_inbox inbox = {0};
    struct process_info info;
    if (!ask_about(fd, &request, process_id, &inbox, &info, wait, err))
        return false;
    reader->describe(reader->context, &info);
    struct wire_message message;
    for (size_t size = 0; agent_receive(fd, &inbox, &message, wait, err);
         size += message.fields.size) {
        if (message.type == WIRE_OK || message.type == WIRE_ERROR) {
            reader->last_seq = MIN_OF(wire_number(&message, AGENT_TAG_SEQ), PROCESS_SEQ_LIMIT);
            return agent_decode_reply(&message, err);
        }
        struct process_event event;
        if (!agent_decode_event(&message, &order, &event, err))
            return false;
        if (size > PROCESS_BATCH_SIZE || order.exited)
            return fail(err, ERR_PROTOCOL, "the guest sent more than a batch of output");
        reader->take(reader->context, &event);
    }
    return false;
}

bool process_signal(int fd, const char *process_id, int signal, struct wait wait, struct error *err)
{
    autobuf struct buf request = {0};
    wire_begin(&request, AGENT_SIGNAL);
    wire_put_number(&request, AGENT_TAG_SIGNAL, (uint64_t)signal);
    return put_process_id(&request, process_id, err) && agent_call(fd, &request, wait, err);
}
