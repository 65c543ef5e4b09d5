#include "wire/agent_decode.h"

#include "base/text.h"

enum {
    EXIT_CODE_MAX = 255,
    EXIT_CODE_SIGNAL_BASE = 128,
    EXIT_CODE_TIMED_OUT = 124,
    EXIT_CODE_UNKNOWN = 1,
};

#define LAST_MS_OF_YEAR_9999 UINT64_C(253402300799999)

static bool nonsense(struct error *err, const char *what)
{
    return fail(err, ERR_PROTOCOL, "the guest sent %s", what);
}

/* Callers act on the other kinds, by retrying or by blaming the host. */
static bool guest_may_claim(enum error_kind kind)
{
    return kind == ERR_INVALID || kind == ERR_NOT_FOUND || kind == ERR_DENIED ||
           kind == ERR_LIMIT || kind == ERR_NO_SPACE || kind == ERR_UNSUPPORTED ||
           kind == ERR_PROTOCOL;
}

bool agent_decode_reply(const struct wire_message *message, struct error *err)
{
    if (wire_expect(message, WIRE_OK, err))
        return wire_number(message, TAG_VERSION) || nonsense(err, "a reply without a version");
    if (!guest_may_claim(err->kind))
        err->kind = ERR_SYSTEM;
    if (err->kind == ERR_INVALID && wire_number(message, AGENT_TAG_UNKNOWN_USER))
        err->sys = EUSERS;
    return false;
}

bool agent_decode_pid(const struct wire_message *message, uint32_t *out, struct error *err)
{
    uint64_t pid = wire_number(message, AGENT_TAG_PID);
    *out = (uint32_t)pid;
    return (pid && pid <= PROCESS_PID_MAX) || nonsense(err, "an impossible pid");
}

bool agent_decode_joined(const struct wire_message *message, struct process_stream *out,
                         struct error *err)
{
    if (wire_number(message, TAG_VERSION) < AGENT_VERSION_WITH_JOIN)
        return fail(err, ERR_UNSUPPORTED, "the agent cannot find a process by its pid or tag");
    if (!agent_decode_reply(message, err) || !agent_decode_pid(message, &out->pid, err))
        return false;
    uint64_t last_seq = wire_number(message, AGENT_TAG_SEQ);
    out->terminal = wire_number(message, AGENT_TAG_TERMINAL) != 0;
    out->order.next_seq = last_seq + 1;
    out->order.placed = true;
    return last_seq < PROCESS_SEQ_LIMIT || nonsense(err, "an impossible place in the output");
}

static bool decode_figure(const struct wire_message *message, uint16_t tag, uint64_t *out)
{
    *out = wire_number(message, tag);
    return wire_bytes(message, tag).size == sizeof(*out) && *out <= INT64_MAX;
}

bool agent_decode_stats(const struct wire_message *message, struct agent_stats *out,
                        struct error *err)
{
    out->memory_cache = MIN_OF(wire_number(message, AGENT_TAG_MEMORY_CACHE),
                               wire_number(message, AGENT_TAG_MEMORY_CURRENT));
    return (decode_figure(message, AGENT_TAG_MEMORY_MAX, &out->memory_max) &&
            decode_figure(message, AGENT_TAG_MEMORY_CURRENT, &out->memory_current) &&
            decode_figure(message, AGENT_TAG_PIDS_MAX, &out->pids_max) &&
            decode_figure(message, AGENT_TAG_PIDS_CURRENT, &out->pids_current) &&
            decode_figure(message, AGENT_TAG_CPU_USAGE_USEC, &out->cpu_usage_usec) &&
            decode_figure(message, AGENT_TAG_NETWORK_TX_BYTES, &out->network_tx_bytes) &&
            decode_figure(message, AGENT_TAG_NETWORK_RX_BYTES, &out->network_rx_bytes) &&
            decode_figure(message, AGENT_TAG_DISK_TOTAL_BYTES, &out->disk_total_bytes) &&
            decode_figure(message, AGENT_TAG_DISK_USED_BYTES, &out->disk_used_bytes)) ||
           nonsense(err, "stats with a missing or impossible figure");
}

static bool decode_exit(const struct wire_message *message, struct process_exit *out,
                        struct error *err)
{
    uint64_t how = wire_number(message, AGENT_TAG_END);
    uint64_t code = wire_number(message, AGENT_TAG_CODE);
    uint64_t signal = wire_number(message, AGENT_TAG_SIGNAL);
    uint64_t ended_at_ms = wire_number(message, AGENT_TAG_ENDED_AT_MS);
    *out = (struct process_exit){0};
    if (how > PROCESS_UNKNOWN || code > EXIT_CODE_MAX || signal > PROCESS_SIGNAL_MAX ||
        (how == PROCESS_SIGNALED && !signal))
        return nonsense(err, "an impossible exit status");
    if (how == PROCESS_RUNNING)
        return true;

    const int codes[] = {
        [PROCESS_EXITED] = (int)code,
        [PROCESS_SIGNALED] = EXIT_CODE_SIGNAL_BASE + (int)signal,
        [PROCESS_TIMED_OUT] = EXIT_CODE_TIMED_OUT,
        [PROCESS_UNKNOWN] = EXIT_CODE_UNKNOWN,
    };
    out->how = (enum process_end)how;
    out->code = codes[how];
    out->signal = how == PROCESS_SIGNALED || how == PROCESS_TIMED_OUT ? (int)signal : 0;
    out->out_of_memory = wire_number(message, AGENT_TAG_OUT_OF_MEMORY) != 0;
    /* A guest's user may set its clock to anything. */
    out->ended_at_ms = (int64_t)MIN_OF(ended_at_ms, LAST_MS_OF_YEAR_9999);
    return true;
}

bool agent_decode_process(const struct wire_message *message, struct process_info *out,
                          struct error *err)
{
    *out = (struct process_info){
        .argv = wire_bytes(message, AGENT_TAG_ARGV),
        .cwd = wire_bytes(message, AGENT_TAG_CWD),
        .user = wire_bytes(message, AGENT_TAG_USER),
        .tag = wire_bytes(message, AGENT_TAG_LABEL),
        .env = wire_bytes(message, AGENT_TAG_ENV),
    };
    if (!wire_text(message, AGENT_TAG_PROCESS_ID, out->id, sizeof(out->id)) || !out->id[0])
        return nonsense(err, "a malformed process id");
    if (!out->argv.size || !are_packed_strings(out->argv, PROCESS_ARGV_MAX_SIZE))
        return nonsense(err, "a malformed command line");
    if (!are_packed_strings(out->env, PROCESS_ENV_MAX_SIZE))
        return nonsense(err, "malformed variables");
    if (!is_process_text(out->cwd) || !is_process_text(out->user) || !is_process_text(out->tag))
        return nonsense(err, "a malformed folder, user or tag");
    return agent_decode_pid(message, &out->pid, err) && decode_exit(message, &out->exit, err);
}

static bool decode_chunk(struct process_order *order, const struct process_event *event,
                         struct error *err)
{
    if (event->seq != order->next_seq || event->seq >= PROCESS_SEQ_LIMIT)
        return nonsense(err, "output out of order");
    if (!event->data.size || event->data.size > PROCESS_CHUNK_MAX_SIZE)
        return nonsense(err, "output of an impossible size");
    order->next_seq++;
    order->placed = true;
    return true;
}

static bool decode_gap(struct process_order *order, const struct process_event *event,
                       struct error *err)
{
    /* Only a first gap can lead backwards: it answers a cursor beyond the end. */
    if (!event->seq || event->seq >= PROCESS_SEQ_LIMIT || event->seq == order->next_seq ||
        (order->placed && event->seq < order->next_seq))
        return nonsense(err, "an impossible gap in the output");
    order->next_seq = event->seq;
    order->placed = true;
    return true;
}

static bool decode_answer(struct process_order *order, const struct process_event *event,
                          struct error *err)
{
    if (!order->unanswered)
        return nonsense(err, "an answer to no control");
    if (event->data.size >= ERROR_TEXT_SIZE)
        return nonsense(err, "an overlong refusal");
    order->unanswered--;
    return true;
}

bool agent_decode_event(const struct wire_message *message, struct process_order *order,
                        struct process_event *out, struct error *err)
{
    *out = (struct process_event){.seq = wire_number(message, AGENT_TAG_SEQ),
                                  .data = wire_bytes(message, AGENT_TAG_DATA)};
    if (order->exited)
        return nonsense(err, "an event after the exit");
    switch (message->type) {
    case AGENT_STDOUT:
    case AGENT_STDERR:
        out->type = message->type == AGENT_STDOUT ? PROCESS_EVENT_STDOUT : PROCESS_EVENT_STDERR;
        return decode_chunk(order, out, err);
    case AGENT_GAP:
        *out = (struct process_event){.type = PROCESS_EVENT_GAP, .seq = out->seq};
        return decode_gap(order, out, err);
    case AGENT_ACCEPTED:
    case AGENT_REFUSED:
        out->type =
            message->type == AGENT_ACCEPTED ? PROCESS_EVENT_ACCEPTED : PROCESS_EVENT_REFUSED;
        return decode_answer(order, out, err);
    case AGENT_EXITED:
        *out = (struct process_event){.type = PROCESS_EVENT_EXITED};
        order->exited = true;
        return decode_exit(message, &out->exit, err) &&
               (out->exit.how != PROCESS_RUNNING || nonsense(err, "an exit without a status"));
    default:
        return nonsense(err, "an unknown event");
    }
}
