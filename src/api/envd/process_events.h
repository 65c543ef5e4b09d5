/* A process's output and end, as the stream that Start and Connect answer with. */
#pragma once

#include "api/envd/rpc.h"
#include "wire/agent.h"

/* Finishes the call. `watch` is that of the visit or attachment that `stream` runs on. */
bool process_events_relay(struct rpc *rpc, struct process_stream *stream, struct watch *watch);
