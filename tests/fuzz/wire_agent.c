/* The input is all that a guest sends. Each of the host's calls reads it, and keeps its promises.
 */
#include "fake_guest.h"
#include "fuzz.h"

#include "wire/agent_messages.h"

#include <string.h>

enum {
    LIST_LIMIT = 3,
};

static void check_exit(const struct process_exit *exit)
{
    require(exit->how <= PROCESS_UNKNOWN && exit->code >= 0 && exit->code <= 255);
    require(exit->signal >= 0 && exit->signal <= PROCESS_SIGNAL_MAX && exit->ended_at_ms >= 0);
}

static void visit(void *count, const struct process_info *info)
{
    require(++*(size_t *)count <= LIST_LIMIT);
    require(info->id[0] && strlen(info->id) < PROCESS_ID_SIZE && info->pid);
    require(info->argv.size && !info->argv.data[info->argv.size - 1]);
    require(!info->env.size || !info->env.data[info->env.size - 1]);
    check_exit(&info->exit);
}

static bool hear_out(struct process_stream *stream, struct wait wait, struct error *err)
{
    const struct process_control control = {.type = PROCESS_CONTROL_CLOSE_STDIN};
    if (!process_send(stream, &control, wait, err))
        return false;
    uint64_t last_seq = 0;
    bool exited = false;
    for (struct process_event event; process_next(stream, &event, wait, err);) {
        require(!exited);
        exited = event.type == PROCESS_EVENT_EXITED;
        check_exit(&event.exit);
        if (event.type == PROCESS_EVENT_STDOUT || event.type == PROCESS_EVENT_STDERR) {
            require(event.seq > last_seq && event.seq < PROCESS_SEQ_LIMIT && event.data.size);
            last_seq = event.seq;
        }
    }
    return false;
}

static bool follow(int fd, struct wait wait, struct error *err)
{
    autostream struct process_stream stream = {0};
    return process_attach(fd, "a", NULL, 0, &stream, wait, err) && hear_out(&stream, wait, err);
}

static bool join(int fd, struct wait wait, struct error *err)
{
    autostream struct process_stream stream = {0};
    return process_join(fd, (struct process_selector){.pid = 1}, PROCESS_READER, &stream, wait,
                        err) &&
           hear_out(&stream, wait, err);
}

static bool list(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    return process_list(fd, "", LIST_LIMIT, visit, &count, wait, err);
}

static bool list_all(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    return process_list_all(fd, "", LIST_LIMIT, visit, &count, wait, err);
}

static bool get(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    return process_get(fd, "a", visit, &count, wait, err);
}

static void take(void *count, const struct process_event *event)
{
    require(*(size_t *)count == 1 && event->seq && event->seq < PROCESS_SEQ_LIMIT);
    require(event->type == PROCESS_EVENT_GAP || event->type == PROCESS_EVENT_STDOUT ||
            event->type == PROCESS_EVENT_STDERR);
}

static bool read_output(int fd, struct wait wait, struct error *err)
{
    size_t count = 0;
    struct output_reader reader = {.describe = visit, .take = take, .context = &count};
    return process_read_output(fd, "a", &reader, wait, err);
}

static bool send_signal(int fd, struct wait wait, struct error *err)
{
    return process_signal(fd, "a", 1, wait, err);
}

static bool warm_up(int fd, struct wait wait, struct error *err)
{
    return agent_warm_up(fd, WARM_UP_SPAWN, wait, err);
}

static bool activate(int fd, struct wait wait, struct error *err)
{
    return agent_activate(fd, &(struct agent_activation){0}, wait, err);
}

static bool trust(int fd, struct wait wait, struct error *err)
{
    return agent_trust(fd, &(struct agent_trust){0}, wait, err);
}

static bool freeze(int fd, struct wait wait, struct error *err)
{
    return agent_freeze(fd, wait, err);
}

static bool measure(int fd, struct wait wait, struct error *err)
{
    uint64_t figures[sizeof(struct agent_stats) / sizeof(uint64_t)];
    struct agent_stats stats;
    if (!agent_measure(fd, &stats, wait, err))
        return false;
    memcpy(figures, &stats, sizeof(figures));
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        require(figures[i] <= INT64_MAX);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static host_call *const calls[] = {follow,   join,        list,        list_all,
                                       get,      read_output, send_signal, warm_up,
                                       activate, trust,       freeze,      measure};
    answer_and_hang_up(calls, COUNT_OF(calls), (struct slice){data, size});
    return 0;
}
