/* The running commands and the records of ended ones, by id. */
#pragma once

#include "guest/connection.h"
#include "guest/process.h"

/* The process that an AGENT_ATTACH names, started if need be. Observe it to keep it. */
MUST_USE bool process_find_or_start(const struct wire_message *request, struct process **out,
                                    struct error *err);

message_handler handle_list;
message_handler handle_get;
message_handler handle_output;
message_handler handle_signal;
