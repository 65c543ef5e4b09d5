#include "cli/mcp/loop.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/mcp/protocol.h"

#include <fcntl.h>
#include <limits.h>

enum {
    READ_SIZE = 16 * KIB,
    /* With more than this to send, we take no requests. */
    BACKLOG_MAX_SIZE = MIB,
    /* How long a client that has hung up may take to read more of what is left. */
    PARTING_STALL_MS = 1500,
};

struct link {
    struct mcp_streams streams;
    struct mcp_protocol protocol;
    struct mcp_lines lines;
    size_t sent;      /* of the protocol's outbox */
    bool input_ended; /* and all of it has been read */
    int64_t leave_by; /* once the client has hung up */
    bool output_ended;
};

static size_t backlog(const struct link *link)
{
    return link->protocol.outbox.size - link->sent;
}

static bool has_hung_up(const struct link *link)
{
    return link->leave_by != WAIT_NO_DEADLINE;
}

static void await_parting(struct link *link)
{
    link->leave_by = clock_steady_ms() + PARTING_STALL_MS;
}

static void receive(struct link *link)
{
    uint8_t data[READ_SIZE];
    ssize_t size = read(link->streams.input, data, sizeof(data));
    if (size < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    link->input_ended = size <= 0;
    /* The last line may lack its end. */
    struct slice input = size > 0 ? (struct slice){data, (size_t)size} : text_slice("\n");
    while (mcp_lines_next(&link->lines, &input))
        mcp_protocol_take(&link->protocol, &link->lines);
    if (link->input_ended)
        mcp_protocol_cancel_all(&link->protocol);
    if (link->input_ended || has_hung_up(link))
        await_parting(link);
}

/* Only PIPE_BUF is sure not to block, and the descriptor's flags are not ours alone to change. */
static void send_some(struct link *link)
{
    struct buf *outbox = &link->protocol.outbox;
    ssize_t size =
        write(link->streams.output, outbox->data + link->sent, MIN_OF(backlog(link), PIPE_BUF));
    if (size < 0) {
        link->output_ended = errno != EINTR && errno != EAGAIN;
        return;
    }
    link->sent += (size_t)size;
    if (link->sent >= backlog(link)) {
        buf_consume(outbox, link->sent);
        link->sent = 0;
    }
    if (has_hung_up(link))
        await_parting(link);
}

/* Returns the signal that came, or 0. */
static int take_turn(struct link *link)
{
    int64_t report_ms = mcp_protocol_report_progress(&link->protocol);
    bool reads = !link->input_ended && backlog(link) < BACKLOG_MAX_SIZE;
    struct pollfd fds[] = {
        {interrupts_fd(), POLLIN},
        {reads || !has_hung_up(link) ? link->streams.input : -1, reads ? POLLIN : POLLRDHUP},
        {link->streams.output, backlog(link) ? POLLOUT : 0},
        {link->protocol.finished, POLLIN},
    };
    struct error ignored = {0};
    if (!wait_any(fds, COUNT_OF(fds), wait_until(MIN_OF(report_ms, link->leave_by), -1), &ignored))
        return 0;
    if (fds[3].revents)
        mcp_protocol_collect(&link->protocol);
    if (fds[2].revents & POLLOUT)
        send_some(link);
    else if (fds[2].revents)
        link->output_ended = true;
    if (fds[1].revents && reads)
        receive(link);
    else if (fds[1].revents)
        await_parting(link);
    return fds[0].revents ? interrupts_take() : 0;
}

int mcp_serve(struct mcp_session *session, const struct mcp_streams *streams)
{
    struct link link = {*streams, .leave_by = WAIT_NO_DEADLINE};
    struct error err = {0};
    if (!mcp_protocol_open(&link.protocol, session, &err))
        return cli_fail(&err);
    int signal = 0;
    while (!signal && !link.output_ended && clock_steady_ms() < link.leave_by &&
           (!link.input_ended || backlog(&link)))
        signal = take_turn(&link);
    mcp_protocol_close(&link.protocol);
    buf_free(&link.lines.line);
    return signal ? CLI_EXIT_SIGNALED + signal : 0;
}
