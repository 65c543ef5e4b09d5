/* Prometheus's text format. */
#pragma once

#include "control/control.h"
#include "http/exchange.h"

/* Counts a request to a management API. A status of 0 is one that got no answer. */
void metrics_count_request(int status, int64_t duration_ms);
/* `control` may be NULL. With `of_records`, also what holds for the whole installation. */
void metrics_respond(struct http_exchange *exchange, struct control *control, bool of_records);
