/* The Model Context Protocol's lines and JSON-RPC messages. No I/O. */
#pragma once

#include "base/json.h"

enum {
    MCP_LINE_MAX_SIZE = 8 * MIB,
    MCP_BATCH_MAX = 64,
    MCP_ID_MAX_SIZE = 256,
};

enum mcp_revision {
    MCP_NO_REVISION,
    MCP_2024_11_05,
    MCP_2025_03_26, /* adds annotations; the only one with batches */
    MCP_2025_06_18, /* adds titles, output schemas and structured content */
    MCP_2025_11_25, /* the last with a handshake */
    MCP_2026_07_28, /* each request names its revision */
};

enum mcp_code {
    MCP_PARSE_ERROR = -32700,
    MCP_INVALID_REQUEST = -32600,
    MCP_METHOD_NOT_FOUND = -32601,
    MCP_INVALID_PARAMS = -32602,
    MCP_UNSUPPORTED_REVISION = -32022,
};

/* Start from {0}, and free `line`. */
struct mcp_lines {
    struct buf line;
    bool too_long; /* only its start is kept */
    bool whole;
};

/* Takes bytes from `input`. True once a line that is not blank is whole, until the next call. */
bool mcp_lines_next(struct mcp_lines *lines, struct slice *input);

/*
 * The line's message, or an array of them for a batch. Otherwise `out` is the answer to send.
 * `agreed` is the outcome of the handshake, if there was one.
 */
MUST_USE bool mcp_decode(const struct mcp_lines *lines, enum mcp_revision agreed, json_t **out);

/* All is borrowed from the message. */
struct mcp_request {
    const char *method;              /* NULL if the message is to be ignored */
    json_t *id;                      /* NULL for a notification */
    json_t *params, *progress_token; /* may be NULL */
    enum mcp_revision revision;      /* its own, or else the agreed one */
};

/* Returns NULL, or the answer to a message that is malformed. */
json_t *mcp_inspect(json_t *message, enum mcp_revision agreed, struct mcp_request *out);

/* NULL unless it is a string without NUL. */
const char *mcp_text(const json_t *value);
const char *mcp_revision_name(enum mcp_revision revision);
enum mcp_revision mcp_revision_named(const char *name);
/* An array of their names, newest first. */
json_t *mcp_revisions(void);
json_t *mcp_identity(void);

/* These make answers. The first takes `result`. */
json_t *mcp_result(const struct mcp_request *request, json_t *result);
PRINTF_LIKE(3)
json_t *mcp_error(const struct mcp_request *request, enum mcp_code code, const char *format, ...);
