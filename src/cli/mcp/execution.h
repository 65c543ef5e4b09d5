/* One command in a call's sandbox: its start, its input, and an excerpt of its output. */
#pragma once

#include "cli/mcp/call.h"
#include "cli/mcp/excerpt.h"

/* Start from {0}. */
struct execution {
    char process_id[ID_SIZE]; /* once it has started */
    json_int_t seq;           /* of the last piece of output that was taken */
    struct excerpt out, errors;
    bool lost_output;
    json_t *end; /* has its exit_code; NULL while it runs */
};

#define autoexecution __attribute__((cleanup(execution_free)))
void execution_free(struct execution *execution);

/*
 * Starts the command that `request` describes, and follows it to its end, or for a moment if it is
 * for the background. ERR_NOT_FOUND is a missing program or folder. After any failure, and after a
 * cancellation, it has been killed if that could be done.
 */
MUST_USE bool execution_run(struct execution *execution, struct mcp_call *call,
                            const json_t *request, json_int_t timeout_seconds, struct error *err);
/* Takes the output that the guest has kept after `seq`, until the end or for this long. */
MUST_USE bool execution_catch_up(struct execution *execution, struct mcp_call *call,
                                 int64_t patience_ms, struct error *err);
MUST_USE bool execution_kill(const struct execution *execution, struct mcp_call *call,
                             struct error *err);
