/* Telling the host what the workload uses. */
#pragma once

#include "guest/connection.h"

void handle_measure(struct connection *connection, const struct wire_message *request);
