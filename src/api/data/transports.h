/* The two ways of following a session. Each answers the exchange. */
#pragma once

#include "control/session.h"
#include "http/exchange.h"

void events_serve(struct control *control, struct http_exchange *exchange,
                  const struct session *session);
/*
 * Takes a checked handshake. With `session` NULL, the first frame must bring the token of
 * `session_id`. `protocol` is the subprotocol to name in the answer, or NULL.
 */
void attach_serve(struct control *control, struct http_exchange *exchange, const char *session_id,
                  const struct session *session, const char *protocol);
