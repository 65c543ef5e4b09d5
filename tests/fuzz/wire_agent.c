/* The input is all that a guest sends. Each of the host's calls reads it, and keeps its promises.
 */
#include "fuzz.h"

#include "wire/agent_messages.h"

#include <string.h>
#include <sys/socket.h>

enum {
    INPUT_MAX_SIZE = 64 * KIB, /* fits a socket's buffer */
    LIST_LIMIT = 3,
    WAIT_MS = 10000,
};

static void require(bool condition)
{
    if (!condition)
        abort();
}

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

static bool hear_out(struct process_stream *stream, struct error *err)
{
    const struct process_control control = {.type = PROCESS_CONTROL_CLOSE_STDIN};
    if (!process_send(stream, &control, wait_for(WAIT_MS), err))
        return false;
    uint64_t last_seq = 0;
    bool exited = false;
    for (struct process_event event; process_next(stream, &event, wait_for(WAIT_MS), err);) {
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

static bool follow(int fd, struct error *err)
{
    autostream struct process_stream stream = {0};
    return process_attach(fd, "a", NULL, 0, &stream, wait_for(WAIT_MS), err) &&
           hear_out(&stream, err);
}

static bool join(int fd, struct error *err)
{
    autostream struct process_stream stream = {0};
    return process_join(fd, (struct process_selector){.pid = 1}, PROCESS_READER, &stream,
                        wait_for(WAIT_MS), err) &&
           hear_out(&stream, err);
}

static bool list(int fd, struct error *err)
{
    size_t count = 0;
    return process_list(fd, "", LIST_LIMIT, visit, &count, wait_for(WAIT_MS), err);
}

static bool get(int fd, struct error *err)
{
    size_t count = 0;
    return process_get(fd, "a", visit, &count, wait_for(WAIT_MS), err);
}

static void take(void *count, const struct process_event *event)
{
    require(*(size_t *)count == 1 && event->seq && event->seq < PROCESS_SEQ_LIMIT);
    require(event->type == PROCESS_EVENT_GAP || event->type == PROCESS_EVENT_STDOUT ||
            event->type == PROCESS_EVENT_STDERR);
}

static bool read_output(int fd, struct error *err)
{
    size_t count = 0;
    struct output_reader reader = {.describe = visit, .take = take, .context = &count};
    return process_read_output(fd, "a", &reader, wait_for(WAIT_MS), err);
}

static bool freeze(int fd, struct error *err)
{
    return agent_freeze(fd, wait_for(WAIT_MS), err);
}

static bool measure(int fd, struct error *err)
{
    uint64_t figures[sizeof(struct agent_stats) / sizeof(uint64_t)];
    struct agent_stats stats;
    if (!agent_measure(fd, &stats, wait_for(WAIT_MS), err))
        return false;
    memcpy(figures, &stats, sizeof(figures));
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        require(figures[i] <= INT64_MAX);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool (*const calls[])(int, struct error *) = {follow,      join,   list,   get,
                                                  read_output, freeze, measure};
    size = MIN_OF(size, (size_t)INPUT_MAX_SIZE);
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        int ends[2];
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
        autoclose int host = ends[0];
        autoclose int guest = ends[1];
        require(write(guest, data, size) == (ssize_t)size && shutdown(guest, SHUT_WR) == 0);
        struct error err;
        require(calls[i](host, &err) ||
                (err.kind != ERR_NONE && err.kind != ERR_TIMEOUT && err.kind != ERR_CANCELED));
    }
    return 0;
}
