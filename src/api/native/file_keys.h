/*
 * The Idempotency-Keys of the file routes, in memory. A key is tied to its request, in its sandbox,
 * until it has been unused for FILE_KEY_KEPT_MS, or is the oldest of FILE_KEYS_MAX. A cluster has
 * them in its database instead.
 */
#pragma once

#include "control/turns.h"

enum {
    FILE_KEYS_MAX = 4096,
};

struct file_key;

/* Start from {0}. */
struct file_turn {
    bool repeats; /* the same request has just succeeded */
    struct file_key *key;
    struct shared_turn shared; /* in place of `key` */
};

#define autoturn __attribute__((cleanup(file_turn_end)))
/*
 * Waits while the same request is running. `key` must be unique to the sandbox. Another request
 * under it is REASON_KEY_REUSED.
 */
MUST_USE bool file_turn_begin(const struct request_key *key, int64_t now_ms, struct file_turn *out,
                              struct wait wait, struct refusal *why);
/* Makes the request's repeats say so, for FILE_KEY_REPLAY_MS. */
void file_turn_succeeded(struct file_turn *turn, int64_t now_ms);
void file_turn_end(struct file_turn *turn);
