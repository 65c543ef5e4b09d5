#include "guest/memory.h"

#include <sys/sysinfo.h>

enum {
    OUTPUT_SHARE = 64,
    OUTPUT_MIN_SIZE = 4 * MIB,
    OUTPUT_MAX_SIZE = 32 * MIB,
    /* For the agent's records and sockets, and the kernel's own reserves. */
    RESERVE_SIZE = 12 * MIB,
    RESERVE_SHARE = 64,
    /* Few enough that a fork bomb meets this limit before it exhausts memory. */
    MEMORY_PER_TASK = 512 * KIB,
    /* What remains for other commands when one has all the tasks that it may. */
    OTHER_TASKS = 2048,
};

bool memory_plan_make(struct memory_plan *out, struct error *err)
{
    struct sysinfo system;
    if (sysinfo(&system) < 0)
        return fail_errno(err, "measure the memory");
    size_t total = system.totalram * system.mem_unit;
    size_t unused = system.freeram * system.mem_unit;
    out->output_size = MIN_OF(MAX_OF(total / OUTPUT_SHARE, OUTPUT_MIN_SIZE), OUTPUT_MAX_SIZE);
    size_t kept = out->output_size + RESERVE_SIZE + total / RESERVE_SHARE;
    if (unused < 2 * kept)
        return fail(err, ERR_CAPACITY, "only %zu MiB of memory are free", unused / MIB);
    out->workload_size = unused - kept;
    out->tasks_per_command = total / MEMORY_PER_TASK;
    out->workload_tasks = 2 * out->tasks_per_command + OTHER_TASKS;
    return true;
}
