/* Filling in refusals. */
#pragma once

#include "store/records.h"

void refusal_set_reason(struct refusal *why, const char *reason);
void refusal_set_not_running(struct refusal *why, enum sandbox_state state);
/* That, for an operation that the state does not allow. */
void refusal_set_wrong_state(struct refusal *why, enum verb verb, enum sandbox_state state);
/* Whether waiting would not help, as the organisation has to give something up. */
bool refusal_is_quota(const struct refusal *why);

/* Whether the sandbox has a delete coming, or its create has failed. */
bool is_beyond_change(const struct sandbox *sandbox);
/* REASON_NOT_RUNNING if it is. */
MUST_USE bool check_changeable(const struct sandbox *sandbox, struct refusal *why);

/* Like fail(), each of these is false. */
#define refuse(why, kind, reason, ...)                                                             \
    (refusal_set_reason(why, reason), fail(&(why)->error, kind, __VA_ARGS__))
#define refuse_field(why, name, ...)                                                               \
    ((why)->field = (name), fail(&(why)->error, ERR_INVALID, __VA_ARGS__))
#define refuse_not_running(why, state) (refusal_set_not_running(why, state), error_result())
