/* Sends the process's spans to a collector, by OTLP over HTTP, as JSON. */
#pragma once

#include "base/error.h"

MUST_USE bool otlp_check_endpoint(const char *url, struct error *err);
/* Before any thread is in a trace. `url` is what /v1/traces follows. */
MUST_USE bool otlp_start(const char *url, struct error *err);
/* Once no thread is in a trace. Sends what is left. Does nothing unless it was started. */
void otlp_stop(void);
uint64_t otlp_count_dropped(void);
