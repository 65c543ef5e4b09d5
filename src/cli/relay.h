/* Joins our standard streams and signals to a command's WebSocket, until the command ends. */
#pragma once

#include "base/json.h"
#include "cli/escape.h"
#include "http/websocket.h"

/* Set the first group. */
struct relay {
    struct websocket *socket; /* borrowed */
    bool input_open;
    bool capture;  /* keep the output instead of printing it */
    bool terminal; /* it has one, and gets the use of ours during relay_run */
    bool detach;   /* finish at its start */

    /* The outcome is a status of our own, which has been explained, or else the exit event. */
    int status;
    json_t *start, *exit;
    struct buf captured[2];
    bool capture_truncated;

    /* There is no outcome, as the connection ended. Set `socket` anew and run again to go on. */
    bool broken;

    bool finished, resumed, write_failed;
    int64_t output_seq; /* of the last piece that was passed on */
    bool output_lost;
    int64_t inputs_sent, inputs_accepted;
    struct buf unsent; /* input that has been read */
    enum escape_state escape;
    bool input_ended, input_refused;
    int signals_received, last_signal;
    enum {
        LEAVING_NOT,
        LEAVING_SIGNALED,
        LEAVING_KILLED,
    } leaving;
    int64_t leave_by;
};

#define autorelay __attribute__((cleanup(relay_free)))
void relay_free(struct relay *relay);
void relay_run(struct relay *relay);
