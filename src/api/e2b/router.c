#include "api/e2b/e2b.h"

#include "base/text.h"

bool e2b_claims(const struct http_exchange *exchange)
{
    return !exchange;
}

void e2b_serve(const struct api_settings *settings, struct http_exchange *exchange)
{
    (void)settings;
    exchange_respond(exchange, 501, "text/plain", text_slice("PLACEHOLDER"));
}
