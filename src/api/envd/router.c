#include "api/envd/envd.h"

#include "base/text.h"

bool envd_claims(const struct http_exchange *exchange)
{
    return !exchange;
}

void envd_serve(const struct api_settings *settings, struct http_exchange *exchange,
                const struct guest_address *address)
{
    (void)settings, (void)address;
    exchange_respond(exchange, 501, "text/plain", text_slice("PLACEHOLDER"));
}
