/* A session's background commands by name, and how far each one's output has been read. */
#pragma once

#include "cli/mcp/execution.h"

/* Gives it a name. Past a limit, the oldest is forgotten. */
void processes_add(struct mcp_call *call, const struct execution *execution,
                   char name[MCP_NAME_SIZE]);
/* Enters the sandbox of the one that the call's arguments mean, and readies `out` to go on. */
MUST_USE bool processes_resume(struct mcp_call *call, struct execution *out, struct error *err);
void processes_mark_read(struct mcp_call *call, const char *name,
                         const struct execution *execution);
/* After a rollback or a deletion: what is read in the call's sandbox is read from its start. */
void processes_rewind(struct mcp_call *call);
/* An array of the latest, for list_sandboxes. */
json_t *processes_list(struct mcp_session *session);
