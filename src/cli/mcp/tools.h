/* One call of a tool, and what the tools share. */
#pragma once

#include "cli/mcp/session.h"

/* Set the first group. */
struct mcp_call {
    struct mcp_session *session;
    const char *tool;
    json_t *arguments; /* checked */
    int cancel;        /* an event */

    const char *_Atomic doing; /* for reports of progress */
    struct client client;
    struct handle first;
    json_t *policy;        /* the first sandbox's */
    struct handle sandbox; /* once it has been entered */

    json_t *outcome; /* as the tool's output schema says */
    struct buf text; /* the same for a model to read; if empty, the outcome's JSON is shown */
    struct buf note; /* sentences, which join both */
    json_t *image;
};

/* Runs the tool in this thread, and returns its CallToolResult. */
json_t *mcp_call_perform(struct mcp_call *call);
void mcp_call_free(struct mcp_call *call);
json_t *mcp_tool_error(const struct error *err);

/* Sets `sandbox` to the one of this name, or to the first for NULL, and lets it run. */
MUST_USE bool mcp_enter(struct mcp_call *call, const char *name, struct error *err);
/* The same, but one that has stopped or crashed is left so. */
MUST_USE bool mcp_select(struct mcp_call *call, const char *name, struct error *err);
/* Fails if the person holds `sandbox` still. One that is gone is no failure. */
MUST_USE bool mcp_check_brake(struct mcp_call *call, struct error *err);
/* Gives a new fork the session's idle policy, if it has not inherited that. */
MUST_USE bool mcp_adopt(struct mcp_call *call, const struct handle *fork, struct error *err);
/* Posts to an action of `sandbox`, such as ":start", or patches it for "". Waits for the end. */
MUST_USE bool mcp_act(struct mcp_call *call, const char *action, const json_t *body,
                      struct error *err);
PRINTF_LIKE(2) void mcp_note(struct mcp_call *call, const char *format, ...);
/* Adds a sentence on what to do next. Always false. */
bool mcp_advise(struct error *err, const char *advice);

/* An argument, or NULL, 0 or false. */
const char *mcp_string(const struct mcp_call *call, const char *name);
json_int_t mcp_integer(const struct mcp_call *call, const char *name);
bool mcp_flag(const struct mcp_call *call, const char *name);
/* A new string: a relative path starts at --workdir, if that was given. NULL means that folder. */
json_t *mcp_guest_path(const struct mcp_call *call, const char *path);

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
