/* Requests that are relayed to a guest's port. */
#pragma once

#include "api/address.h"
#include "api/settings.h"
#include "http/exchange.h"
#include "store/sessions.h"

/* By the sandbox's exposures and ingress. */
void port_serve(const struct api_settings *settings, struct http_exchange *exchange,
                const struct guest_address *address);
/* Anything below /v1/sessions/{id}/proxy, once the token has been checked. */
void port_serve_session(struct control *control, struct http_exchange *exchange,
                        const struct session *session, uint16_t port);
/* The error of a request that does not reach its sandbox: {code, message, sandboxId}. */
void port_refuse(struct http_exchange *exchange, const struct guest_address *address, int status,
                 const char *message);
