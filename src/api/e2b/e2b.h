/* E2B's management API. */
#pragma once

#include "api/settings.h"
#include "http/exchange.h"

/* Whether the path is one of E2B's, supported or not. */
bool e2b_claims(const struct http_exchange *exchange);
void e2b_serve(const struct api_settings *settings, struct http_exchange *exchange);
