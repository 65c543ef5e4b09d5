/* What the host does for the code interpreter's server, which has no token to check a client by. */
#pragma once

#include "base/buf.h"
#include "control/control.h"
#include "http/exchange.h"

/* For a port whose rule says `runs_code`, and a request that came by no session. */
MUST_USE bool interpreter_admit(const struct control *control, const struct http_exchange *exchange,
                                const char *sandbox_id, struct refusal *why);
/*
 * The value of ENVIRONMENT_HEADER, for a server that has run since before its sandbox was made: in
 * base64, NAME=VALUE and a NUL for each variable. Of two with one name, the later holds.
 */
MUST_USE bool interpreter_environment(struct control *control, const char *sandbox_id,
                                      struct buf *out, struct error *err);
