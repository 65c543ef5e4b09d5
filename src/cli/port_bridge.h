/* Joins one local connection to the WebSocket of a tcp port session. */
#pragma once

#include "http/websocket.h"

#define PORT_BRIDGE_QUERY "?half_close=true"

/*
 * Returns once both directions have ended. ERR_CANCELED if we were interrupted, `stop_fd` became
 * readable or the local side broke off, of which nobody needs to be told.
 */
MUST_USE bool port_bridge_run(int local, struct websocket *socket, int stop_fd, struct error *err);
