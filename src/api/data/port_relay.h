/* One HTTP exchange between a client and a guest's port, and the WebSocket that it may become. */
#pragma once

#include "api/data/port_request.h"
#include "control/visit.h"
#include "http/exchange.h"

struct port_relay {
    struct http_exchange *exchange;
    struct visit *visit; /* from control_dial_port */
    struct port_request request;
    bool speaks_tls;
    /* May be NULL. Asked before the first byte passes, and after each change to the sandbox. */
    bool (*still_allowed)(void *context, struct refusal *why);
    void *context;
};

/*
 * False if the client is still to be answered: the fault is the port's (ERR_PROTOCOL, ERR_TIMEOUT),
 * the client's (ERR_INVALID), or what `still_allowed` said. A later fault cuts the response off.
 */
MUST_USE bool port_relay_run(const struct port_relay *relay, struct refusal *why);
