/* The messages of the Process service. No I/O. Results borrow from the message. */
#pragma once

#include "control/command.h"

/* Start from {0}. */
struct start_request {
    struct command command; /* all but its user and timeout */
    const char *tag;
};

#define autostart __attribute__((cleanup(start_request_free)))
void start_request_free(struct start_request *request);
MUST_USE bool start_request_parse(const json_t *message, struct start_request *out,
                                  struct error *err);

/* Each reads the field of its name. */
MUST_USE bool message_process(const json_t *message, struct process_selector *out,
                              struct error *err);
MUST_USE bool message_input(const json_t *message, struct buf *out, struct error *err);
MUST_USE bool message_signal(const json_t *message, int *out, struct error *err);
/* An absent amount is 0. */
MUST_USE bool message_pty(const json_t *message, uint16_t *cols, uint16_t *rows, struct error *err);
