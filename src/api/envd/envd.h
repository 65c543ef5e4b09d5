/* What E2B's clients take for a daemon in the guest. Here the server speaks it, to our agent. */
#pragma once

#include "api/address.h"
#include "api/settings.h"
#include "http/exchange.h"

/* Whether a request that names no sandbox is still for this service, as a signed URL is. */
bool envd_claims(const struct http_exchange *exchange);
/* `address` is NULL for those. */
void envd_serve(const struct api_settings *settings, struct http_exchange *exchange,
                const struct guest_address *address);
