/* The opening handshake of a WebSocket (RFC 6455, section 4), from both sides. */
#include "http/websocket.h"

#include "base/base64.h"
#include "base/id.h"
#include "base/text.h"

#include <openssl/sha.h>

#define VERSION "13"

enum {
    KEY_SIZE = 16,
    MAX_REFUSAL_SIZE = 64 * KIB,
};

static void put_accept_value(struct buf *out, const char *key)
{
    autofree char *salted = must_format("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    uint8_t digest[SHA_DIGEST_LENGTH];
    SHA1((const uint8_t *)salted, strlen(salted), digest);
    base64_encode(out, (struct slice){digest, sizeof(digest)});
}

bool websocket_check_request(struct http_exchange *exchange, struct error *err)
{
    const struct http_head *head = exchange->head;
    if (!text_equal(head->method, "GET") || !head->upgrade || head->version_1_0 || head->chunked ||
        head->content_length || !http_header_lists(&head->headers, "Upgrade", "websocket"))
        return fail(err, ERR_INVALID, "this route needs a WebSocket");
    if (!http_header_lists(&head->headers, "Sec-WebSocket-Version", VERSION)) {
        exchange_add_header(exchange, "Sec-WebSocket-Version", VERSION);
        return fail(err, ERR_INVALID, "Sec-WebSocket-Version must be " VERSION);
    }
    const char *key = exchange_header(exchange, "Sec-WebSocket-Key");
    autobuf struct buf decoded = {0};
    if (!key || !base64_decode(&decoded, text_slice(key)) || decoded.size != KEY_SIZE)
        return fail(err, ERR_INVALID, "Sec-WebSocket-Key must be %d bytes in base64", KEY_SIZE);
    return true;
}

bool websocket_accept(struct http_exchange *exchange, const char *protocol, struct websocket **out,
                      struct error *err)
{
    autobuf struct buf accept = {0};
    put_accept_value(&accept, exchange_header(exchange, "Sec-WebSocket-Key"));
    exchange_add_header(exchange, "Sec-WebSocket-Accept", buf_text(&accept));
    if (protocol)
        exchange_add_header(exchange, "Sec-WebSocket-Protocol", protocol);
    struct stream *stream = NULL;
    struct slice unread;
    if (!exchange_switch_protocol(exchange, "websocket", &stream, &unread, err))
        return false;
    *out = websocket_on(stream, unread, false);
    return true;
}

static void put_request(struct buf *out, const struct websocket_request *request, const char *key)
{
    http_put_request_line(out, "GET", request->target);
    http_put_header(out, "Host", request->host);
    http_put_header(out, "Connection", "Upgrade");
    http_put_header(out, "Upgrade", "websocket");
    http_put_header(out, "Sec-WebSocket-Version", VERSION);
    http_put_header(out, "Sec-WebSocket-Key", key);
    if (request->bearer) {
        autofree char *credentials = must_format("Bearer %s", request->bearer);
        http_put_header(out, "Authorization", credentials);
    }
    http_put_end(out);
}

bool websocket_connect(struct stream *stream, struct websocket_request *request,
                       struct websocket **out, struct wait wait, struct error *err)
{
    uint8_t nonce[KEY_SIZE];
    autobuf struct buf key = {0};
    autobuf struct buf message = {0};
    random_fill(nonce, sizeof(nonce));
    base64_encode(&key, (struct slice){nonce, sizeof(nonce)});
    put_request(&message, request, buf_text(&key));

    autoreader struct http_reader reader = http_reader_on(stream, HTTP_RESPONSES);
    const struct http_head *head = NULL;
    if (!stream_write_all(stream, buf_slice(&message), HTTP_WRITE_STALL_MS, wait, err) ||
        !http_read_head(&reader, &head, wait, err))
        return false;
    if (head->status != 101) {
        request->refusal_status = head->status;
        return http_read_whole_body(&reader, MAX_REFUSAL_SIZE, request->refusal_body, wait, err) &&
               fail(err, ERR_DENIED, "the server refused a WebSocket with status %d", head->status);
    }
    autobuf struct buf expected = {0};
    put_accept_value(&expected, buf_text(&key));
    const char *accept = http_header(&head->headers, "Sec-WebSocket-Accept");
    if (!head->upgrade || !accept || !text_equal(accept, buf_text(&expected)))
        return fail(err, ERR_PROTOCOL, "the server's WebSocket handshake is wrong");
    *out = websocket_on(stream, reader.unread, true);
    return true;
}
