/* Idle policies, and what is due for a sandbox at a given time. No I/O. */
#pragma once

#include "store/records.h"

enum {
    IDLE_STAGES_MAX = 100,
    IDLE_DEFAULT_MS = 6 * 60 * 60 * 1000,
};

/* What a stage counts its time from. */
enum idle_clock {
    IDLE_ACCESS,
    IDLE_COMMAND,
    IDLE_GUEST,
    IDLE_CLOCK_COUNT
};

/* From the mildest. */
enum idle_action {
    IDLE_NONE,
    IDLE_PAUSE,
    IDLE_SUSPEND,
    IDLE_STOP,
    IDLE_DELETE,
    IDLE_ACTION_COUNT
};

/* Both end with NULL. */
extern const char *const idle_clock_names[IDLE_CLOCK_COUNT + 1];
extern const char *const idle_action_names[IDLE_ACTION_COUNT + 1];

struct idle_stage {
    enum idle_clock clock;
    enum idle_action action;
    int64_t after_ms;
};

/* {0} does nothing. */
struct idle_policy {
    bool wake_on_access, wake_on_command;
    bool declared[IDLE_CLOCK_COUNT];
    int64_t guest_extension_ms; /* the most that a busy guest can add; 0 is no limit */
    size_t stage_count;
    struct idle_stage stage[IDLE_STAGES_MAX];
};

/* One stage on the access clock. One that suspends also wakes on access. */
struct idle_policy idle_policy_simple(int64_t timeout_ms, enum idle_action action);
/* Its stage, if it has just one and that is on the access clock; otherwise NULL. */
const struct idle_stage *idle_policy_timeout(const struct idle_policy *policy);
MUST_USE bool idle_policy_check(const struct idle_policy *policy, struct refusal *why);
/* The stored form. */
json_t *idle_policy_to_json(const struct idle_policy *policy);
/* The sandbox's own, or the default. */
struct idle_policy idle_policy_of(const struct sandbox *sandbox);

/* When the stage takes effect; 0 if the sandbox is past it. */
int64_t idle_stage_time(const struct sandbox *sandbox, const struct idle_policy *policy,
                        const struct idle_stage *stage);
/* The end of its lifetime, or 0. */
int64_t idle_delete_time(const struct sandbox *sandbox);
/* When its guest's activity should be sampled next, or 0. */
int64_t idle_sample_time(const struct sandbox *sandbox);

struct guest_use {
    uint64_t cpu_us, network_bytes;
};

/* Moves the clocks by what the guest has used since the last sample. NULL: it did not say. */
void idle_take_sample(struct clocks *clocks, const struct guest_use *use, int64_t now);
void idle_restart_clocks(struct clocks *clocks, int64_t now);

/* False if nothing is due. */
bool idle_due(const struct sandbox *sandbox, int64_t now, enum verb *verb, enum trigger *trigger);
/* The first time at which something may be, or 0. */
int64_t idle_next_time(const struct sandbox *sandbox);
