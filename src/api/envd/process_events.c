#include "api/envd/process_events.h"

#include "api/envd/whole_characters.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"

#include <ctype.h>

enum {
    /* Text waits for the rest of a character however long: stdio cuts its blocks anywhere. */
    BINARY_HOLD_MS = 250,
    OUTLET_COUNT = 2,
};

struct outlet {
    const char *name;
    struct character_joiner joiner;
    int64_t heard_at_ms;
};

struct follower {
    struct process_stream *stream;
    struct outlet outlets[OUTLET_COUNT]; /* stdout, stderr */
    struct buf passed;
};

/* Written by hand: this is the bulk of a stream, and base64 needs no escaping. */
static void put_passed(struct rpc *rpc, struct follower *follower, const struct outlet *outlet)
{
    if (!follower->passed.size)
        return;
    size_t start = envelope_begin(&rpc->outbox, ENVELOPE_DATA);
    buf_printf(&rpc->outbox, "{\"event\":{\"data\":{\"%s\":\"", outlet->name);
    base64_encode(&rpc->outbox, buf_slice(&follower->passed));
    buf_append_text(&rpc->outbox, "\"}}}");
    envelope_end(&rpc->outbox, start);
    buf_clear(&follower->passed);
}

static void release(struct rpc *rpc, struct follower *follower, struct outlet *outlet)
{
    joiner_release(&outlet->joiner, &follower->passed);
    put_passed(rpc, follower, outlet);
}

static void release_all(struct rpc *rpc, struct follower *follower)
{
    for (size_t i = 0; i < OUTLET_COUNT; i++)
        release(rpc, follower, &follower->outlets[i]);
}

/* Returns when to look again, or 0. */
static int64_t release_overdue(struct rpc *rpc, struct follower *follower)
{
    int64_t next_ms = 0;
    for (size_t i = 0; i < OUTLET_COUNT; i++) {
        struct outlet *outlet = &follower->outlets[i];
        int64_t due_at_ms = outlet->heard_at_ms + BINARY_HOLD_MS;
        if (!outlet->joiner.binary || !outlet->joiner.held_size)
            continue;
        if (due_at_ms <= clock_steady_ms())
            release(rpc, follower, outlet);
        else if (!next_ms || due_at_ms < next_ms)
            next_ms = due_at_ms;
    }
    return next_ms;
}

static void describe_exit(const struct process_exit *exit, struct buf *out)
{
    const char *signal = sigdescr_np(exit->signal);
    if (exit->how != PROCESS_SIGNALED)
        buf_printf(out, "exit status %d", exit->code);
    else if (signal)
        buf_printf(out, "signal: %c%s", tolower((uint8_t)signal[0]), signal + 1);
    else
        buf_printf(out, "signal: %d", exit->signal);
    if (exit->out_of_memory)
        buf_append_text(out, " (the sandbox ran out of memory)");
}

static void put_end(struct rpc *rpc, const struct process_exit *exit)
{
    autobuf struct buf status = {0};
    describe_exit(exit, &status);
    bool exited = exit->how != PROCESS_SIGNALED;
    rpc_put(rpc, json_pack("{s{s{si sb ss ss*}}}", "event", "end", "exitCode",
                           exited ? exit->code : -1, "exited", exited, "status", buf_text(&status),
                           "error", exit->code ? buf_text(&status) : NULL));
}

static bool advance(struct rpc *rpc, struct rpc_source *source)
{
    struct follower *follower = source->context;
    struct error *err = rpc_error(rpc);
    struct process_event event;
    if (!process_next(follower->stream, &event, wait_for(0), err)) {
        source->due_at_ms = release_overdue(rpc, follower);
        return false;
    }
    if (event.type == PROCESS_EVENT_GAP)
        return fail(err, ERR_PRECONDITION,
                    "output was lost, as this reader fell too far behind another one");
    if (event.type == PROCESS_EVENT_EXITED) {
        if (event.exit.how == PROCESS_TIMED_OUT) {
            error_set(err, ERR_TIMEOUT, "the command was killed at its deadline");
            err->sys = ETIMEDOUT;
            return false;
        }
        release_all(rpc, follower);
        put_end(rpc, &event.exit);
        source->ended = true;
        return true;
    }
    struct outlet *outlet = &follower->outlets[event.type == PROCESS_EVENT_STDERR];
    joiner_add(&outlet->joiner, event.data, &follower->passed);
    outlet->heard_at_ms = clock_steady_ms();
    put_passed(rpc, follower, outlet);
    return true;
}

bool process_events_relay(struct rpc *rpc, struct process_stream *stream, struct watch *watch)
{
    struct follower follower = {stream, {{stream->terminal ? "pty" : "stdout"}, {"stderr"}}};
    struct rpc_source source = {.fd = stream->fd,
                                .watch = watch,
                                .keepalive = "{\"event\":{\"keepalive\":{}}}",
                                .advance = advance,
                                .context = &follower};
    rpc_put(rpc, json_pack("{s{s{sI}}}", "event", "start", "pid", (json_int_t)stream->pid));
    bool ended = rpc_relay(rpc, &source);
    release_all(rpc, &follower);
    buf_free(&follower.passed);
    return rpc_finish(rpc, ended);
}
