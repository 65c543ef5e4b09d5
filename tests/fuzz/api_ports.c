/* A request to the data plane: the port that it names, and the head that this port would get. */
#include "fuzz.h"

#include "api/address.h"
#include "api/data/port_request.h"
#include "base/text.h"
#include "http/parser.h"
#include "http/url.h"

#define DOMAIN "sandboxes.test"

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_address(const struct http_headers *headers)
{
    struct guest_address address;
    IGNORE(addressed_to_api(headers, DOMAIN));
    if (!guest_address_of(headers, DOMAIN, &address))
        return;
    require(utf8_valid(text_slice(address.given_id)));
    char label[ID_SIZE];
    char again[ID_SIZE];
    id_compact(address.sandbox_id, label);
    require(id_expand(label, "sbx_", again) == (address.sandbox_id[0] != '\0'));
    require(text_equal(again, address.sandbox_id));
}

/* It is one head, framed as the client's was, and without our tokens. */
static void check_rewriting(const struct http_head *head, bool by_session)
{
    autobuf struct buf text = {0};
    port_request_put(&text, &(struct port_request){head, NULL, "::1", "http", "agent", by_session});
    IGNORE(sole_token_protocol(head).size);
    struct http_parser *parser = http_parser_new(HTTP_REQUESTS);
    struct slice input = buf_slice(&text);
    struct http_part part;
    struct error err;
    if (http_parse(parser, &input, &part, &err)) {
        const struct http_head *seen = http_parser_head(parser);
        require(part.type == HTTP_PART_HEAD && !input.size && seen->target[0] == '/');
        require(seen->chunked == head->chunked && seen->content_length == head->content_length);
        require(http_header_count(&seen->headers, "X-Forwarded-For") == 1);
        require(!http_header(&seen->headers, TRAFFIC_TOKEN_HEADER));
        require(!http_header(&seen->headers, E2B_TRAFFIC_TOKEN_HEADER));
        require(!http_header(&seen->headers, ENVIRONMENT_HEADER));
    } else {
        require(err.kind == ERR_LIMIT || text_equal(head->method, "CONNECT"));
    }
    http_parser_free(parser);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_parser *parser = http_parser_new(HTTP_REQUESTS);
    struct slice input = {data, size};
    struct http_part part;
    struct error err;
    if (http_parse(parser, &input, &part, &err) && part.type == HTTP_PART_HEAD) {
        const struct http_head *head = http_parser_head(parser);
        check_address(&head->headers);
        if (url_without_origin(head->target)) {
            check_rewriting(head, false);
            check_rewriting(head, true);
        }
    }
    http_parser_free(parser);
    return 0;
}
