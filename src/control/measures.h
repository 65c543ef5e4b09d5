/* What the controller tells of its work, for metrics, logs and traces. */
#pragma once

#include "base/histogram.h"
#include "base/trace.h"
#include "control/control.h"
#include "store/assignments.h"
#include "store/limits.h"

/* From acceptance to the end, of those that this process has ended. */
const struct histogram *operation_durations(enum verb verb, enum operation_state outcome);

struct node_measures {
    struct node_usage usage;
    uint64_t egress_denials; /* since the node started */
};

/* Of this process's own node; false if it has none. */
bool control_measure_node(struct control *control, struct node_measures *out);
/* Of the whole installation. */
MUST_USE bool control_measure_records(struct control *control, struct backlog_size *queue,
                                      usage_visitor *visit, void *context, struct error *err);

/* The controller's own. */
/* Until measure_leave, the thread works for the request that caused the operation. */
void measure_enter(const struct operation *operation, struct trace_span *out);
void measure_leave(struct trace_span *span);
void measure_end(const struct operation *operation);
