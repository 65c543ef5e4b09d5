/* Turns work of any kind into a steady pulse. */
#pragma once

#include "image/fs/tree.h"

enum {
    PACE_BEAT_SIZE = 4 * MIB,
    /* What one entry counts for, in bytes. */
    PACE_ENTRY_SIZE = PACE_BEAT_SIZE / 1000,
};

struct pace {
    struct tree_pulse pulse;
    uint64_t since_beat;
};

MUST_USE static inline bool pace_advance(struct pace *pace, uint64_t size, struct error *err)
{
    pace->since_beat += size;
    if (pace->since_beat < PACE_BEAT_SIZE)
        return true;
    pace->since_beat = 0;
    return !pace->pulse.beat || pace->pulse.beat(pace->pulse.context, err);
}
