/* The data plane's errors: as a response, or as an event once a stream has begun. */
#pragma once

#include "control/command.h"
#include "http/exchange.h"

void problem_respond(struct http_exchange *exchange, int status, const char *code,
                     const char *message);
/* `sandbox_id` may be NULL in these. */
void problem_respond_refusal(struct http_exchange *exchange, const struct refusal *why,
                             const char *sandbox_id);

/* The fields of an `error` event, as a new reference. */
json_t *problem_event(const char *code, const char *message, bool retryable);
/* Its detail `cause` is the code that a response would have had. */
json_t *problem_refusal_event(const struct refusal *why, const char *sandbox_id, bool websocket);
void problem_add_detail(json_t *problem, const char *key, const char *value);
