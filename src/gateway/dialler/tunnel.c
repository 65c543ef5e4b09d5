#include "gateway/dialler/tunnel.h"

#include "base/base64.h"
#include "base/io.h"
#include "base/text.h"
#include "gateway/dialler/resolver.h"
#include "gateway/dialler/tcp.h"
#include "http/head.h"

enum {
    PROXY_MAX_REPLY = 16 * KIB,
    PROXY_NEXT_ADDRESS_MS = 3000,
};

/* The operator chose it, so the blocks do not apply. */
static bool connect_to_proxy(const struct dialler_options *options, int *out, struct wait wait,
                             struct error *err)
{
    struct resolved found = {{options->proxy.address}, 1};
    if (!options->proxy.is_address &&
        !resolver_lookup(options, options->proxy.text, &found, wait, err))
        return false;
    for (size_t i = 0; i < found.count; i++) {
        struct wait turn = i + 1 < found.count ? wait_within(wait, PROXY_NEXT_ADDRESS_MS) : wait;
        autoclose int fd = -1;
        if (tcp_begin(&found.address[i], options->proxy_port, &fd, err) &&
            tcp_await(fd, options->proxy_port, turn, err)) {
            *out = fd_move(&fd);
            return true;
        }
    }
    return false;
}

/* Byte by byte, since what follows the head is the origin's. */
static bool read_proxy_status(int fd, uint64_t *status, struct wait wait, struct error *err)
{
    autobuf struct buf head = {0};
    for (size_t line_ends = 0; line_ends < 2;) {
        char byte = 0;
        if (head.size == PROXY_MAX_REPLY)
            return fail(err, ERR_PROTOCOL, "its reply is too long");
        if (!io_read_all(fd, &byte, 1, wait, err))
            return false;
        buf_append(&head, &byte, 1);
        if (byte != '\r')
            line_ends = byte == '\n' ? line_ends + 1 : 0;
    }
    char digits[sizeof("200")] = "";
    if (head.size > strlen("HTTP/1.1 200") && text_starts(buf_text(&head), "HTTP/1."))
        text_copy(digits, sizeof(digits), buf_text(&head) + strlen("HTTP/1.1 "));
    return text_to_number(digits, 999, status) || fail(err, ERR_PROTOCOL, "its reply is not HTTP");
}

bool tunnel_through_proxy(const struct dialler_options *options, const struct host *host,
                          uint16_t port, int *out, struct wait wait, struct error *err)
{
    autofree char *authority =
        must_format(strchr(host->text, ':') ? "[%s]:%u" : "%s:%u", host->text, port);
    autobuf struct buf request = {0};
    http_put_request_line(&request, "CONNECT", authority);
    http_put_header(&request, "Host", authority);
    if (options->proxy_login[0]) {
        autobuf struct buf value = {0};
        buf_append_text(&value, "Basic ");
        base64_encode(&value, text_slice(options->proxy_login));
        http_put_header(&request, "Proxy-Authorization", buf_text(&value));
    }
    http_put_end(&request);

    autoclose int fd = -1;
    uint64_t status = 0;
    if (!connect_to_proxy(options, &fd, wait, err) ||
        !io_write_all(fd, request.data, request.size, wait, err) ||
        !read_proxy_status(fd, &status, wait, err))
        return fail_wrap(err, "the upstream proxy");
    if (status / 100 != 2)
        return fail(err, ERR_CLOSED, "the upstream proxy answered %u", (unsigned)status);
    *out = fd_move(&fd);
    return true;
}
