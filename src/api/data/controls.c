#include "api/data/controls.h"

#include "api/data/problem.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    WAITING_MAX_SIZE = MIB,
    SEND_WAIT_MS = 60 * 60 * 1000, /* a paused guest takes nothing */
    /* What the agent is told as `seq`. */
    INPUT_LANE = 1,
    OTHER_LANE = 2,
};

struct waiting_frame {
    struct frame frame;
    size_t sent; /* of its input */
    struct waiting_frame *next;
};

static const struct {
    enum process_control_type control;
    const char *accepted; /* the event that says so, if any */
    const char *refused;  /* the code of the error */
} handling[FRAME_UNKNOWN] = {
    [FRAME_INPUT] = {PROCESS_CONTROL_INPUT, "input_accepted", "input_not_supported"},
    [FRAME_CLOSE_STDIN] = {PROCESS_CONTROL_CLOSE_STDIN, "control_accepted", "input_not_supported"},
    [FRAME_SIGNAL] = {PROCESS_CONTROL_SIGNAL, "control_accepted", "backend_stream_error"},
    [FRAME_RESIZE] = {PROCESS_CONTROL_RESIZE, NULL, "resize_not_supported"},
};

static void drop_first(struct controls *controls, struct lane *lane)
{
    struct waiting_frame *first = lane->first;
    controls->waiting_size -= sizeof(*first) + first->frame.data.capacity;
    lane->first = first->next;
    frame_free(&first->frame);
    free(first);
}

void controls_free(struct controls *controls)
{
    while (controls->input.first)
        drop_first(controls, &controls->input);
    while (controls->others.first)
        drop_first(controls, &controls->others);
}

void controls_add(struct controls *controls, struct frame *frame)
{
    bool for_stdin = frame->type == FRAME_INPUT || frame->type == FRAME_CLOSE_STDIN;
    struct lane *lane = for_stdin ? &controls->input : &controls->others;
    struct waiting_frame *waiting = must_alloc(sizeof(*waiting));
    waiting->frame = *frame;
    frame->data = (struct buf){0};
    controls->waiting_size += sizeof(*waiting) + waiting->frame.data.capacity;
    *(lane->first ? &lane->last->next : &lane->first) = waiting;
    lane->last = waiting;
}

bool controls_full(const struct controls *controls)
{
    return controls->waiting_size >= WAITING_MAX_SIZE;
}

static void send_next(struct lane *lane, uint64_t seq, struct feed *feed)
{
    struct waiting_frame *waiting = lane->first;
    if (!waiting || lane->unanswered || feed->state != FEED_FOLLOWING)
        return;
    const struct frame *frame = &waiting->frame;
    size_t size = MIN_OF(frame->data.size - waiting->sent, PROCESS_INPUT_MAX_SIZE);
    struct process_control control = {
        .type = handling[frame->type].control,
        .seq = seq,
        .data = {(const uint8_t *)buf_text(&frame->data) + waiting->sent, size},
        .signal = frame->signal,
        .cols = frame->cols,
        .rows = frame->rows,
    };
    waiting->sent += size;
    lane->unanswered = true;
    struct refusal why = {0};
    struct wait wait = wait_within(feed->wait, SEND_WAIT_MS);
    /* Any other failure shows when the feed is next read, after the process's last words. */
    if (!process_send(&feed->attachment.stream, &control, wait, &why.error) &&
        why.error.kind == ERR_TIMEOUT) {
        error_wrap(&why.error, "write to the sandbox");
        feed_refuse(feed, &why);
    }
}

void controls_send(struct controls *controls, struct feed *feed)
{
    if (feed->state == FEED_RECONNECTING &&
        (controls->input.unanswered || controls->others.unanswered))
        feed_end_with_error(feed, problem_event("backend_stream_error",
                                                "the sandbox moved before it answered a frame, "
                                                "which may or may not have taken effect",
                                                true));
    send_next(&controls->others, OTHER_LANE, feed);
    send_next(&controls->input, INPUT_LANE, feed);
}

static void emit_refusal(struct feed *feed, const struct frame *frame, struct slice cause)
{
    char message[ERROR_TEXT_SIZE], seq[24];
    text_printable(message, sizeof(message), cause.data, cause.size);
    text_format(seq, sizeof(seq), "%" PRId64, frame->seq);
    json_t *problem = problem_event(handling[frame->type].refused, message, false);
    if (frame->type != FRAME_RESIZE)
        problem_add_detail(problem, "seq", seq);
    feed_emit(feed, "error", problem);
}

void controls_answered(struct controls *controls, struct feed *feed,
                       const struct process_event *answer)
{
    struct lane *lane = answer->seq == INPUT_LANE ? &controls->input : &controls->others;
    if (!lane->unanswered)
        return;
    lane->unanswered = false;
    const struct frame *frame = &lane->first->frame;
    const char *accepted = handling[frame->type].accepted;
    if (answer->type == PROCESS_EVENT_REFUSED)
        emit_refusal(feed, frame, answer->data);
    else if (lane->first->sent < frame->data.size)
        return;
    else if (accepted)
        feed_emit(feed, accepted, json_pack("{s:I}", "seq", (json_int_t)frame->seq));
    drop_first(controls, lane);
}
