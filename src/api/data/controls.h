/*
 * A WebSocket's frames on their way to the process. They wait in two lanes, each with one control
 * at the agent, so that a signal can pass input that the process does not read.
 */
#pragma once

#include "api/data/feed.h"
#include "api/data/frame.h"

struct waiting_frame;

struct lane {
    struct waiting_frame *first, *last;
    bool unanswered;
};

/* Start from {0}. */
struct controls {
    struct lane input, others;
    size_t waiting_size;
};

void controls_free(struct controls *controls);
/* Takes an input, close_stdin, signal or resize frame. */
void controls_add(struct controls *controls, struct frame *frame);
/* While this is true, leave further frames unread. */
bool controls_full(const struct controls *controls);
/* Hands the agent what it can take. Ends the feed if a control may have been lost. */
void controls_send(struct controls *controls, struct feed *feed);
/* Passes the agent's answer on to the client. */
void controls_answered(struct controls *controls, struct feed *feed,
                       const struct process_event *answer);
