#include "wire/agent_call.h"

#include "base/clock.h"

enum {
    /* Lets a poll, whose deadline has just passed, still read what has arrived. */
    OVERDUE_GRACE_MS = 250,
};

bool agent_send(int fd, struct buf *frame, struct wait wait, struct error *err)
{
    wire_end(frame, 0);
    return io_write_all(fd, frame->data, frame->size, wait, err);
}

bool inbox_needs_bytes(const struct wire_inbox *inbox)
{
    struct reader buffered = rd_start(buf_slice(&inbox->bytes));
    rd_take(&buffered, inbox->start);
    uint64_t size = rd_be(&buffered, WIRE_SIZE_WIDTH);
    /* A frame that is too large is refused by its size alone. */
    return buffered.bad || (size > buffered.left && size <= WIRE_MAX_FRAME);
}

static bool check_wait(struct wait wait, struct error *err)
{
    if (clock_steady_ms() - OVERDUE_GRACE_MS > wait.deadline_ms)
        return fail(err, ERR_TIMEOUT, "timed out");
    return !wait_is_canceled(wait) || fail(err, ERR_CANCELED, "canceled");
}

bool agent_receive(int fd, struct wire_inbox *inbox, struct wire_message *out, struct wait wait,
                   struct error *err)
{
    return (!inbox_needs_bytes(inbox) || check_wait(wait, err)) &&
           wire_read(fd, inbox, out, wait, err);
}

bool agent_call(int fd, struct buf *request, struct wait wait, struct error *err)
{
    autoinbox struct wire_inbox inbox = {0};
    struct wire_message reply;
    return agent_send(fd, request, wait, err) && agent_receive(fd, &inbox, &reply, wait, err) &&
           agent_decode_reply(&reply, err);
}
