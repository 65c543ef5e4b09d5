/* The tools, and the result that a call of one comes to. */
#pragma once

#include "cli/mcp/call.h"

/* Runs the tool in this thread, and returns its CallToolResult. */
json_t *mcp_call_perform(struct mcp_call *call);
json_t *mcp_tool_error(const struct error *err);

/* commands.c */
bool mcp_run_command(struct mcp_call *call, struct error *err);
bool mcp_read_output(struct mcp_call *call, struct error *err);
bool mcp_stop_process(struct mcp_call *call, struct error *err);
/* files.c */
bool mcp_read_file(struct mcp_call *call, struct error *err);
bool mcp_write_file(struct mcp_call *call, struct error *err);
bool mcp_list_folder(struct mcp_call *call, struct error *err);
/* states.c */
bool mcp_checkpoint(struct mcp_call *call, struct error *err);
bool mcp_rollback(struct mcp_call *call, struct error *err);
bool mcp_fork(struct mcp_call *call, struct error *err);
bool mcp_list_sandboxes(struct mcp_call *call, struct error *err);
bool mcp_delete_fork(struct mcp_call *call, struct error *err);
bool mcp_delete_checkpoint(struct mcp_call *call, struct error *err);
