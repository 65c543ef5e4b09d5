/* A command from start to end in one call. It has no session. */
#include "base/log.h"
#include "base/reader.h"
#include "control/check.h"
#include "control/internal.h"

#include <signal.h>

enum {
    KILL_WAIT_MS = 5 * 1000
};

/* The command's stdin: one control is in flight at a time. */
struct feed {
    struct reader input;
    uint64_t seq;
    bool open;
};

void exec_result_free(struct exec_result *result)
{
    buf_free(&result->out);
    buf_free(&result->err);
}

static bool feed_next(struct feed *feed, struct process_stream *stream, struct wait wait,
                      struct error *err)
{
    if (!feed->open)
        return true;
    feed->open = feed->input.left > 0;
    const struct process_control control = {
        .type = feed->open ? PROCESS_CONTROL_INPUT : PROCESS_CONTROL_CLOSE_STDIN,
        .seq = ++feed->seq,
        .data = rd_take(&feed->input, MIN_OF(feed->input.left, PROCESS_INPUT_MAX_SIZE)),
    };
    if (process_send(stream, &control, wait_within(wait, GUEST_SPAWN_MS), err))
        return true;
    /* A command that has ended takes no input, but its exit is still there to be read. */
    feed->open = false;
    return err->kind == ERR_CLOSED;
}

static void keep_output(struct exec_result *result, struct buf *kept, struct slice data)
{
    size_t room = EXEC_OUTPUT_MAX_SIZE - kept->size;
    buf_append(kept, data.data, MIN_OF(data.size, room));
    result->truncated |= data.size > room;
}

static bool collect(struct process_stream *stream, struct slice input, struct exec_result *out,
                    struct wait wait, struct error *err)
{
    struct feed feed = {.input = rd_start(input), .open = input.size > 0};
    if (!feed_next(&feed, stream, wait, err))
        return false;
    struct process_event event;
    /* Output that never pauses would otherwise keep us from noticing that `wait` has ended. */
    while (wait_sleep(0, wait, err) && process_next(stream, &event, wait, err)) {
        switch (event.type) {
        case PROCESS_EVENT_STDOUT:
            keep_output(out, &out->out, event.data);
            break;
        case PROCESS_EVENT_STDERR:
            keep_output(out, &out->err, event.data);
            break;
        case PROCESS_EVENT_GAP:
            out->truncated = true;
            break;
        case PROCESS_EVENT_ACCEPTED:
            if (!feed_next(&feed, stream, wait, err))
                return false;
            break;
        case PROCESS_EVENT_REFUSED:
            feed.open = false;
            break;
        case PROCESS_EVENT_EXITED:
            out->exit = event.exit;
            return true;
        }
    }
    return false;
}

static void kill_abandoned(struct control *control, const struct caller *caller,
                           struct process_address address)
{
    struct refusal why = {0};
    if (!control_signal_process(control, caller, address, SIGKILL, wait_for(KILL_WAIT_MS), &why) &&
        why.error.kind != ERR_NOT_FOUND)
        log_warning("kill %s in %s: %s", address.process_id, address.sandbox_id, why.error.text);
}

bool control_exec(struct control *control, const struct caller *caller, const char *sandbox_id,
                  const struct command *command, struct slice input, struct exec_result *out,
                  struct wait wait, struct refusal *why)
{
    autosandbox struct sandbox sandbox = {0};
    autodetach struct attachment attachment = {0};
    if (!check_command(command, why) || !attachment_open(control, caller->org_id, sandbox_id, NULL,
                                                         &sandbox, &attachment, wait, why))
        return false;
    /* The agent enforces the timeout; this is for an agent that does not. */
    if (command->timeout_ms)
        wait = wait_within(wait, (int64_t)command->timeout_ms + GUEST_SPAWN_MS);
    struct command fed = *command;
    fed.open_stdin = input.size > 0;
    id_new(out->process_id, COMMAND_ID_PREFIX);
    if (attachment_follow(&attachment, &sandbox, out->process_id, &fed, 0, wait, why) &&
        (collect(&attachment.stream, input, out, wait, &why->error) ||
         blame_guest(control, caller->org_id, sandbox_id, why)))
        return true;
    if ((why->error.kind == ERR_CANCELED && !control->stopping) || why->error.kind == ERR_TIMEOUT)
        kill_abandoned(control, caller, (struct process_address){sandbox_id, out->process_id});
    return false;
}
