/* Carries a session's messages over its streams, without ever blocking on either. */
#pragma once

#include "cli/mcp/session.h"

/* Until the input ends, the output is closed or an interrupt comes. Returns our exit status. */
int mcp_serve(struct mcp_session *session, const struct mcp_streams *streams);
