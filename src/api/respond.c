#include "api/respond.h"

void respond_json(struct http_exchange *exchange, int status, json_t *body)
{
    autobuf struct buf text = {0};
    if (body)
        json_append(&text, body);
    json_decref(body);
    exchange_respond(exchange, status, text.size ? JSON_MEDIA_TYPE : NULL, buf_slice(&text));
}
