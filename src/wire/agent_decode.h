/* Checks each message from an agent. No I/O. Results point into the message. */
#pragma once

#include "wire/agent_messages.h"

/* True for WIRE_OK. An agent's error keeps its kind only if that describes the request. */
MUST_USE bool agent_decode_reply(const struct wire_message *message, struct error *err);
MUST_USE bool agent_decode_pid(const struct wire_message *message, uint32_t *out,
                               struct error *err);
/* The answer to a join, into the stream's `pid`, `terminal` and `order`. */
MUST_USE bool agent_decode_joined(const struct wire_message *message, struct process_stream *out,
                                  struct error *err);
MUST_USE bool agent_decode_process(const struct wire_message *message, struct process_info *out,
                                   struct error *err);
MUST_USE bool agent_decode_stats(const struct wire_message *message, struct agent_stats *out,
                                 struct error *err);
/* Also refuses an event that cannot come next, and advances `order`. */
MUST_USE bool agent_decode_event(const struct wire_message *message, struct process_order *order,
                                 struct process_event *out, struct error *err);
