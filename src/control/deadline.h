/* How a sandbox's deadline follows its state. No I/O. */
#pragma once

#include "store/records.h"

/* Whether nothing of it runs, and no operation is changing that. */
bool deadline_at_rest(const struct sandbox *sandbox);
/* For an operation that has brought the sandbox from `origin` to its present state. */
void deadline_follow(struct sandbox *sandbox, enum sandbox_state origin, int64_t now);
/* When it came to rest, or its retention was last set, if later. */
int64_t deadline_rest_start(const struct sandbox *sandbox);
/* When it is deleted if it rests on, or 0. */
int64_t deadline_rest_end(const struct sandbox *sandbox);
/* The sooner of that and the end of its present run, or 0, and what is done then. */
int64_t deadline_next(const struct sandbox *sandbox, enum verb *verb);

/* What a fork's children take over. `first_run_ms` may be 0, for the source's usual run. */
json_t *deadline_bequeath(const struct deadline *deadline, int64_t first_run_ms);
struct deadline deadline_inherit(const json_t *bequest);
