#include "gateway/relay.h"

#include "base/wait.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum {
    BUFFER_SIZE = 32 * KIB,
    PIPE_SIZE = 256 * KIB,
    LAST_BYTES_TIMEOUT_MS = 5000,
};

/* One direction. It starts with a buffer, and moves to a pipe in the kernel once that fills. */
struct lane {
    int from, to;
    uint8_t *buffer;
    int pipe[2];
    const uint8_t *next; /* of the pending bytes; NULL if they are in the pipe */
    size_t pending;
    bool bulk;
    bool done;
    bool source_reset; /* its end must not be passed on as a clean one */
};

struct run {
    const struct relay *relay;
    struct lane up, down;
    bool broken;
};

static void lane_free(struct lane *lane)
{
    free(lane->buffer);
    fd_drop(&lane->pipe[0]);
    fd_drop(&lane->pipe[1]);
}

static struct lane *opposite(struct run *run, const struct lane *lane)
{
    return lane == &run->up ? &run->down : &run->up;
}

static bool is_sorting(const struct run *run, const struct lane *lane)
{
    const struct sorter *sorter = run->relay->sorter;
    return lane == &run->up && sorter && sorter->sort == SORT_UNDECIDED;
}

static ssize_t take(struct run *run, struct lane *lane)
{
    if (lane->bulk && lane->pipe[0] < 0 && !is_sorting(run, lane) &&
        pipe2(lane->pipe, O_CLOEXEC | O_NONBLOCK) == 0)
        fcntl(lane->pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
    if (lane->pipe[0] >= 0) {
        ssize_t size = splice(lane->from, NULL, lane->pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
        lane->next = NULL;
        if (size > 0 || (size < 0 && errno != EAGAIN))
            return size;
        /* Only read can tell an end from urgent data, at which splice stops too. */
    }
    if (!lane->buffer)
        lane->buffer = must_realloc(NULL, BUFFER_SIZE);
    lane->next = lane->buffer;
    ssize_t size = read(lane->from, lane->buffer, BUFFER_SIZE);
    lane->bulk = size == BUFFER_SIZE;
    return size;
}

static void fill(struct run *run, struct lane *lane)
{
    ssize_t size = take(run, lane);
    if (size > 0) {
        lane->pending = (size_t)size;
    } else if (size == 0 && !lane->source_reset) {
        shutdown(lane->to, SHUT_WR);
        lane->done = true;
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        run->broken = lane->done = opposite(run, lane)->done = true;
    }
}

static void drain(struct run *run, struct lane *lane)
{
    ssize_t size =
        lane->next ? write(lane->to, lane->next, lane->pending)
                   : splice(lane->pipe[0], NULL, lane->to, NULL, lane->pending, SPLICE_F_NONBLOCK);
    if (size >= 0) {
        lane->pending -= (size_t)size;
        *run->relay->forwarded += (size_t)size;
        if (lane->next)
            lane->next += size;
    } else if (errno != EAGAIN && errno != EINTR) {
        /* What that side said before it left is still delivered. */
        opposite(run, lane)->source_reset = errno != EPIPE;
        run->broken = lane->done = true;
    }
}

/* False if the bytes that have just come must not pass. */
static bool inspect(const struct relay *relay, const struct lane *lane)
{
    if (relay->seen->size < relay->max_seen)
        buf_append(relay->seen, lane->next, lane->pending);
    return !sort_has_names(sorter_feed(relay->sorter, (struct slice){lane->next, lane->pending}));
}

static bool advance(struct run *run, struct lane *lane, short from_events, short to_events)
{
    const short failed = POLLERR | POLLHUP;
    bool writable = to_events & (POLLOUT | failed);
    if (!lane->done && !lane->pending && from_events & (POLLIN | failed)) {
        fill(run, lane);
        if (lane->pending && is_sorting(run, lane) && !inspect(run->relay, lane))
            return false;
        writable = true;
    }
    if (lane->done)
        return true;
    if (lane->pending && writable)
        drain(run, lane);
    else if (to_events & failed && opposite(run, lane)->done)
        run->broken = lane->done = true;
    return true;
}

static struct pollfd interest(const struct lane *out_of, const struct lane *into)
{
    short events = (short)((!out_of->done && !out_of->pending ? POLLIN : 0) |
                           (!into->done && into->pending ? POLLOUT : 0));
    /* A socket that has no more to say is still watched for a reset. */
    return (struct pollfd){events || (out_of->done && !into->done) ? out_of->from : -1, events};
}

/* A reset discards what is still queued, which the other side did send. */
static void await_sent(int fd, int cancel_fd)
{
    struct error ignored;
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int));
    IGNORE(wait_fd(fd, POLLOUT, wait_within(wait_until_canceled(cancel_fd), LAST_BYTES_TIMEOUT_MS),
                   &ignored));
}

static enum relay_end pump(struct run *run)
{
    struct wait wait = wait_until_canceled(run->relay->cancel_fd);
    struct error ignored;
    if (run->up.pending)
        drain(run, &run->up);
    while (!run->up.done || !run->down.done) {
        struct pollfd fds[] = {interest(&run->up, &run->down), interest(&run->down, &run->up)};
        if (!wait_any(fds, COUNT_OF(fds), wait, &ignored))
            return RELAY_BROKEN;
        if (!advance(run, &run->up, fds[0].revents, fds[1].revents))
            return RELAY_NAMED;
        advance(run, &run->down, fds[1].revents, fds[0].revents);
    }
    if (!run->broken)
        return RELAY_CLOSED;
    await_sent(run->relay->guest, wait.cancel_fd);
    await_sent(run->relay->origin, wait.cancel_fd);
    return RELAY_BROKEN;
}

enum relay_end relay_sockets(const struct relay *relay)
{
    struct run run = {
        .relay = relay,
        .up = {relay->guest, relay->origin, .pipe = {-1, -1}, .next = relay->unsent.data,
               .pending = relay->unsent.size},
        .down = {relay->origin, relay->guest, .pipe = {-1, -1}},
    };
    enum relay_end end = pump(&run);
    lane_free(&run.up);
    lane_free(&run.down);
    return end;
}
