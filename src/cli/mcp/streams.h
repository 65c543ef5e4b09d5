/* Our standard input and output, which are the protocol's alone. */
#pragma once

#include "base/error.h"

struct mcp_streams {
    int input, output;
};

/* Moves them out of the way, so that no other code and no child reads or writes there. */
MUST_USE bool mcp_streams_take(struct mcp_streams *out, struct error *err);
#define autostreams __attribute__((cleanup(mcp_streams_close)))
void mcp_streams_close(struct mcp_streams *streams);
