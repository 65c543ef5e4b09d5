/* How the guest's memory is shared between the agent and the workload. */
#pragma once

#include "base/error.h"

struct memory_plan {
    size_t workload_size;
    size_t output_size; /* the agent's copies of what commands printed */
    size_t tasks_per_command;
    size_t workload_tasks;
};

MUST_USE bool memory_plan_make(struct memory_plan *out, struct error *err);
