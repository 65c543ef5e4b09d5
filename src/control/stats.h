/* What a running sandbox uses. Reading it is not activity, and wakes nothing. */
#pragma once

#include "control/control.h"
#include "node/node.h"

struct sandbox_stats {
    uint32_t vcpus;
    struct machine_stats machine;
};

/* REASON_NOT_RUNNING unless it runs. ERR_PRECONDITION if its agent is too old to tell. */
MUST_USE bool control_get_stats(struct control *control, const struct caller *caller,
                                const char *sandbox_id, struct sandbox_stats *out, struct wait wait,
                                struct refusal *why);

/* Start from {0}. */
struct stats_reader {
    struct control *control;
    struct watch *watch;
};

#define autostats __attribute__((cleanup(stats_reader_close)))
void stats_reader_close(struct stats_reader *reader);

/* The reader counts as one of the sandbox's streams. */
MUST_USE bool control_open_stats(struct control *control, const struct caller *caller,
                                 const char *sandbox_id, struct stats_reader *out,
                                 struct refusal *why);
/* As control_get_stats, but a sandbox that is about to run only leaves `*sampled` false. */
MUST_USE bool stats_reader_sample(struct stats_reader *reader, struct sandbox_stats *out,
                                  bool *sampled, struct wait wait, struct refusal *why);
