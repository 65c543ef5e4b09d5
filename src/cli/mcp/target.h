/* The sandbox that a call works in: it has the first one's policy, and the person lets it run. */
#pragma once

#include "cli/mcp/call.h"

/* Comes before any tool. Sets `client`, `first` and `policy`, and gives the forks that policy. */
MUST_USE bool mcp_connect(struct mcp_call *call, struct error *err);
/* Sets `sandbox` to the one of this name, or to the first for NULL, and lets it run. */
MUST_USE bool mcp_enter(struct mcp_call *call, const char *name, struct error *err);
/* The same, but one that has stopped or crashed is left so. */
MUST_USE bool mcp_select(struct mcp_call *call, const char *name, struct error *err);
/* Fails if the person holds `sandbox` still. One that is gone is no failure. */
MUST_USE bool mcp_check_brake(struct mcp_call *call, struct error *err);
/* Gives a new fork the session's idle policy, if it has not inherited that. */
MUST_USE bool mcp_adopt(struct mcp_call *call, const struct handle *fork, struct error *err);
/* Posts to an action of `sandbox`, such as ":start", and waits for the end. */
MUST_USE bool mcp_act(struct mcp_call *call, const char *action, const json_t *body,
                      struct error *err);
