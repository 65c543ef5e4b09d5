#include "guest/follower.h"

#include "guest/process_table.h"

enum {
    BATCH_SIZE = 16 * KIB
};

struct follower {
    struct observer observer;
    struct connection *connection;
    struct process *process;
    bool welcomed; /* the request has been answered */
    uint64_t next_seq;
    /* What the process has not yet taken of one input control. */
    struct buf input;
    uint64_t input_seq;
};

static void answer_control(struct follower *follower, uint64_t seq, const struct error *problem)
{
    struct buf *out = &follower->connection->outbox;
    size_t start = wire_begin(out, problem ? AGENT_REFUSED : AGENT_ACCEPTED);
    wire_put_number(out, AGENT_TAG_SEQ, seq);
    wire_put_text(out, AGENT_TAG_DATA, problem ? problem->text : NULL);
    wire_end(out, start);
}

static void write_input(struct follower *follower)
{
    struct error err;
    size_t written = 0;
    bool open = process_write(follower->process, buf_slice(&follower->input), &written, &err);
    buf_consume(&follower->input, written);
    if (open && follower->input.size)
        return;
    buf_free(&follower->input);
    answer_control(follower, follower->input_seq, open ? NULL : &err);
}

static void put_gap(struct follower *follower, uint64_t next_seq)
{
    output_put_gap(&follower->connection->outbox, next_seq);
    follower->next_seq = next_seq;
}

static bool is_caught_up(const struct follower *follower)
{
    return follower->next_seq > follower->process->output.last_seq;
}

static void put_chunks(struct follower *follower)
{
    output_put(&follower->process->output, &follower->next_seq, &follower->connection->outbox,
               BATCH_SIZE);
}

static void welcome(struct follower *follower)
{
    const struct process *process = follower->process;
    struct buf *out = &follower->connection->outbox;
    size_t start = connection_begin_ok(follower->connection);
    wire_put_number(out, AGENT_TAG_PID, (uint64_t)process->child.pid);
    wire_put_number(out, AGENT_TAG_TERMINAL, process->terminal);
    wire_put_number(out, AGENT_TAG_SEQ, follower->next_seq - 1);
    wire_end(out, start);
    follower->welcomed = true;

    const struct output *output = &process->output;
    if (follower->next_seq > output->last_seq + 1)
        put_gap(follower, output->first ? output->first->seq : output->last_seq + 1);
}

static void send_exit(struct follower *follower)
{
    struct buf *out = &follower->connection->outbox;
    size_t start = wire_begin(out, AGENT_EXITED);
    process_put_exit(follower->process, out);
    wire_end(out, start);
    connection_finish(follower->connection);
}

static void refuse_start(struct connection *connection, const struct error *failure)
{
    struct buf *out = &connection->outbox;
    size_t start = out->size;
    wire_put_error(out, failure);
    wire_put_number(out, TAG_VERSION, AGENT_VERSION);
    wire_put_number(out, AGENT_TAG_UNKNOWN_USER, failure->sys == EUSERS);
    wire_end(out, start);
    connection_finish(connection);
}

static void changed(struct observer *observer)
{
    struct follower *follower = OWNER_OF(observer, struct follower, observer);
    struct connection *connection = follower->connection;
    const struct process *process = follower->process;
    if (connection->finished || process->state == STATE_STARTING)
        return;
    if (process->state == STATE_FAILED) {
        refuse_start(connection, process->failure);
        return;
    }
    /* A stalled socket is left alone: the loop tells when it has drained. */
    bool stalled = connection_stalled(connection);
    if (!follower->welcomed)
        welcome(follower);
    if (follower->input.size)
        write_input(follower);
    bool reads = observer->wants_output != NULL;
    while (!stalled && connection_flush(connection) && reads && !is_caught_up(follower))
        put_chunks(follower);
    bool at_end = reads ? process->state == STATE_DONE && is_caught_up(follower)
                        : process->state != STATE_RUNNING;
    if (at_end && !connection->finished)
        send_exit(follower);
}

static bool wants_output(const struct observer *observer)
{
    const struct follower *follower = OWNER_OF(observer, struct follower, observer);
    return !follower->connection->finished && !follower->connection->outbox.size &&
           is_caught_up(follower);
}

/* Input is answered when it has been written. */
static bool apply_control(struct follower *follower, const struct wire_message *control,
                          struct error *err)
{
    struct process *process = follower->process;
    bool on_stdin =
        control->type == AGENT_CONTROL_INPUT || control->type == AGENT_CONTROL_CLOSE_STDIN;
    if (on_stdin && follower->input.size)
        return fail(err, ERR_CONFLICT, "earlier input is still waiting");
    struct slice data = wire_bytes(control, AGENT_TAG_DATA);
    switch (control->type) {
    case AGENT_CONTROL_INPUT:
        if (data.size > PROCESS_INPUT_MAX_SIZE)
            return fail(err, ERR_LIMIT, "input is longer than %d bytes", PROCESS_INPUT_MAX_SIZE);
        buf_append(&follower->input, data.data, data.size);
        follower->input_seq = wire_number(control, AGENT_TAG_SEQ);
        write_input(follower);
        return true;
    case AGENT_CONTROL_CLOSE_STDIN:
        return process_close_input(process, err);
    case AGENT_CONTROL_SIGNAL:
        return process_kill(process, wire_number(control, AGENT_TAG_SIGNAL), err);
    case AGENT_CONTROL_RESIZE:
        return process_resize(process, wire_number(control, AGENT_TAG_COLS),
                              wire_number(control, AGENT_TAG_ROWS), err);
    default:
        return fail(err, ERR_UNSUPPORTED, "this sandbox's agent does not know that control");
    }
}

static void received(struct connection *connection, const struct wire_message *control)
{
    struct follower *follower = connection->context;
    struct error err;
    bool applied = apply_control(follower, control, &err);
    if (!applied || control->type != AGENT_CONTROL_INPUT)
        answer_control(follower, wire_number(control, AGENT_TAG_SEQ), applied ? NULL : &err);
    process_advance(follower->process);
}

static void drained(struct connection *connection)
{
    process_advance(((struct follower *)connection->context)->process);
}

static void closed(struct connection *connection)
{
    struct follower *follower = connection->context;
    process_unobserve(follower->process, &follower->observer);
    buf_free(&follower->input);
    free(follower);
}

void handle_attach(struct connection *connection, const struct wire_message *request)
{
    static const struct conversation following = {received, drained, closed};
    struct process *process = NULL;
    struct error err;
    if (!process_find_or_start(request, &process, &err)) {
        connection_answer(connection, &err);
        return;
    }
    uint64_t role = wire_number(request, AGENT_TAG_JOIN);
    uint64_t after_seq = role ? process->output.last_seq : wire_number(request, AGENT_TAG_SEQ);
    struct follower *follower = must_alloc(sizeof(*follower));
    *follower =
        (struct follower){.observer = {changed, role == PROCESS_CONTROLLER ? NULL : wants_output},
                          .connection = connection,
                          .process = process,
                          .next_seq = MIN_OF(after_seq, PROCESS_SEQ_LIMIT) + 1};
    connection->conversation = &following;
    connection->context = follower;
    process_observe(process, &follower->observer);
}
