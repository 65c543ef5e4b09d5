/* Like fail(), each of these is false. */
#pragma once

#include "store/records.h"

void refusal_set_reason(struct refusal *why, const char *reason);
void refusal_set_not_running(struct refusal *why, enum sandbox_state state);
/* That, for an operation that the state does not allow. */
void refusal_set_wrong_state(struct refusal *why, enum verb verb, enum sandbox_state state);
/* Whether waiting would not help, as the organisation has to give something up. */
bool refusal_is_quota(const struct refusal *why);

#define refuse(why, kind, reason, ...)                                                             \
    (refusal_set_reason(why, reason), fail(&(why)->error, kind, __VA_ARGS__))
#define refuse_field(why, name, ...)                                                               \
    ((why)->field = (name), fail(&(why)->error, ERR_INVALID, __VA_ARGS__))
#define refuse_not_running(why, state) (refusal_set_not_running(why, state), error_result())
