/* One call of a tool: its arguments, and what it has to say. */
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

void mcp_call_free(struct mcp_call *call);

PRINTF_LIKE(2) void mcp_note(struct mcp_call *call, const char *format, ...);
/* Adds a sentence on what to do next. Always false. */
bool mcp_advise(struct error *err, const char *advice);

/* An argument, or NULL, 0 or false. */
const char *mcp_string(const struct mcp_call *call, const char *name);
json_int_t mcp_integer(const struct mcp_call *call, const char *name);
bool mcp_flag(const struct mcp_call *call, const char *name);
/* A new string: a relative path starts at --workdir, if that was given. NULL means that folder. */
json_t *mcp_guest_path(const struct mcp_call *call, const char *path);
