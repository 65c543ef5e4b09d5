#include "api/data/ports.h"

#include "base/text.h"

void port_refuse(struct http_exchange *exchange, const struct guest_address *address, int status,
                 const char *message)
{
    json_auto_t *body =
        json_pack("{si ss ss}", "code", status, "message", message, "sandboxId", address->given_id);
    autobuf struct buf text = {0};
    json_append(&text, body);
    exchange_respond(exchange, status, "application/json", buf_slice(&text));
}

void port_serve(const struct api_settings *settings, struct http_exchange *exchange,
                const struct guest_address *address)
{
    (void)settings;
    port_refuse(exchange, address, 501, "PLACEHOLDER");
}

void port_serve_session(struct control *control, struct http_exchange *exchange,
                        const struct session *session, uint16_t port)
{
    (void)control, (void)session, (void)port;
    exchange_respond(exchange, 501, "text/plain", text_slice("PLACEHOLDER"));
}
