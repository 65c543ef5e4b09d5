#include "cli/transport.h"

#include "base/clock.h"
#include "base/text.h"
#include "http/certificates.h"

#include <arpa/inet.h>
#include <strings.h>

enum {
    CONNECT_WAIT_MS = 15 * 1000,
    POLL_MS = 1000,
    TLS_WRITE_SIZE = 64 * KIB,
};

static pthread_mutex_t pin_lock = PTHREAD_MUTEX_INITIALIZER;
static char key_pin[KEY_PIN_SIZE];

void transport_free(struct transport *transport)
{
    if (transport->multi)
        curl_multi_remove_handle(transport->multi, transport->easy);
    curl_easy_cleanup(transport->easy);
    if (transport->multi)
        curl_multi_cleanup(transport->multi);
    buf_free(&transport->unsent);
    *transport = (struct transport){0};
}

char *transport_url_part(const char *url, CURLUPart part)
{
    CURLU *parsed = curl_url();
    char *text = NULL, *copy = NULL;
    if (parsed && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_get(parsed, part, &text, 0) == CURLUE_OK)
        copy = must_strdup(text);
    curl_free(text);
    curl_url_cleanup(parsed);
    return copy;
}

char *transport_url_authority(const char *url)
{
    autofree char *host = transport_url_part(url, CURLUPART_HOST);
    autofree char *port = transport_url_part(url, CURLUPART_PORT);
    return port ? must_format("%s:%s", host, port) : pointer_move(&host);
}

bool transport_is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || !address.s_addr;
    return strcasecmp(host, "localhost") == 0 || strcasecmp(host, "localhost.") == 0 ||
           text_equal(host, "[::1]") || text_equal(host, "[::]");
}

void transport_pin_key(const char *pin)
{
    HOLD(&pin_lock);
    text_copy(key_pin, sizeof(key_pin), pin ? pin : "");
}

static void set_trust(CURL *easy)
{
    HOLD(&pin_lock);
    /* libcurl checks a pin before it sends anything, also with the other checks off. */
    if (*key_pin && curl_easy_setopt(easy, CURLOPT_PINNEDPUBLICKEY, key_pin) == CURLE_OK) {
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
        return;
    }
    const char *authorities = getenv("AIRLOCK_CA_FILE");
    if (!authorities || !*authorities)
        authorities = getenv("SSL_CERT_FILE");
    if (authorities && *authorities)
        curl_easy_setopt(easy, CURLOPT_CAINFO, authorities);
}

bool transport_prepare(struct transport *transport, const char *url, struct error *err)
{
    autofree char *host = transport_url_part(url, CURLUPART_HOST);
    if (!host)
        return fail(err, ERR_INVALID, "this is not a valid URL");
    if (!transport->easy) {
        transport->easy = curl_easy_init();
        transport->multi = curl_multi_init();
    }
    CURL *easy = transport->easy;
    if (!easy || !transport->multi)
        return fail(err, ERR_SYSTEM, "libcurl did not start");
    curl_multi_remove_handle(transport->multi, easy);
    curl_easy_reset(easy);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "airlock/" AIRLOCK_VERSION);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_WAIT_MS);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transport->cause);
    set_trust(easy);
    /* A proxy could not reach it, and would be shown our token. */
    if (transport_is_loopback(host))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    return true;
}

bool transport_perform(struct transport *transport, struct wait wait, struct error *err)
{
    CURLMcode problem = curl_multi_add_handle(transport->multi, transport->easy);
    int running = 0;
    while (!problem && !(problem = curl_multi_perform(transport->multi, &running)) && running) {
        struct curl_waitfd cancel = {wait.cancel_fd, CURL_WAIT_POLLIN};
        problem = curl_multi_poll(transport->multi, &cancel, wait.cancel_fd >= 0, POLL_MS, NULL);
        if (cancel.revents)
            return fail(err, ERR_CANCELED, "interrupted");
        if (clock_steady_ms() >= wait.deadline_ms)
            return fail(err, ERR_TIMEOUT, "no answer came in time");
    }
    const CURLMsg *outcome = curl_multi_info_read(transport->multi, &running);
    if (problem || !outcome)
        return fail(err, ERR_SYSTEM, "%s", curl_multi_strerror(problem));
    CURLcode result = outcome->data.result;
    bool distrusted = result == CURLE_PEER_FAILED_VERIFICATION;
    return result == CURLE_OK ||
           fail(err, ERR_CLOSED, "%s%s",
                *transport->cause ? transport->cause : curl_easy_strerror(result),
                distrusted ? " (AIRLOCK_CA_FILE can name a private authority's certificate)" : "");
}

static bool moved(CURLcode result, struct error *err)
{
    return result == CURLE_OK || fail(err, ERR_CLOSED, "%s", curl_easy_strerror(result));
}

static bool raw_read(struct stream *stream, void *data, size_t size, size_t *got, struct wait wait,
                     struct error *err)
{
    const struct transport *transport = stream->context;
    CURLcode result = CURLE_OK;
    while ((result = curl_easy_recv(transport->easy, data, size, got)) == CURLE_AGAIN)
        if (!wait_fd(stream->fd, POLLIN, wait, err))
            return false;
    return moved(result, err);
}

static bool raw_write(struct stream *stream, struct slice data, size_t *sent, struct wait wait,
                      struct error *err)
{
    const struct transport *transport = stream->context;
    CURLcode result = CURLE_OK;
    while ((result = curl_easy_send(transport->easy, data.data, data.size, sent)) == CURLE_AGAIN)
        if (!wait_fd(stream->fd, POLLOUT, wait, err))
            return false;
    return moved(result, err);
}

/* libcurl's TLS refuses to repeat a write from another address, as after a buffer has grown. */
static bool steady_write(struct stream *stream, struct slice data, size_t *sent, struct wait wait,
                         struct error *err)
{
    struct transport *transport = stream->context;
    if (!transport->unsent.size)
        buf_append(&transport->unsent, data.data, MIN_OF(data.size, (size_t)TLS_WRITE_SIZE));
    if (!raw_write(stream, buf_slice(&transport->unsent), sent, wait, err))
        return false;
    buf_consume(&transport->unsent, *sent);
    return true;
}

bool transport_connect(struct transport *transport, const char *url, struct wait wait,
                       struct error *err)
{
    static const struct stream_operations plain = {raw_read, raw_write},
                                          secure = {raw_read, steady_write};
    if (!transport_prepare(transport, url, err))
        return false;
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_setopt(transport->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(transport->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    if (!transport_perform(transport, wait, err) ||
        !moved(curl_easy_getinfo(transport->easy, CURLINFO_ACTIVESOCKET, &fd), err))
        return false;
    bool tls = strncasecmp(url, "https:", strlen("https:")) == 0;
    buf_clear(&transport->unsent);
    transport->stream = (struct stream){tls ? &secure : &plain, fd, transport};
    return true;
}
