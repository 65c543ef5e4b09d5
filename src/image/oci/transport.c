#include "image/oci/transport.h"

#include "base/text.h"
#include "gateway/dialler/dialler.h"

#include <curl/curl.h>
#include <sys/stat.h>

/* An address spares curl the lookup. It is never dialled: in the jail, connect does nothing. */
#define ANY_HOST_TO_PLACEHOLDER "::0.0.0.0:"

enum {
    NEXT_ADDRESS_MS = 5000,
    ROOTS_MAX_SIZE = 16 * MIB,
    RECEIVE_BUFFER_SIZE = 256 * KIB,
    MAX_CHALLENGES = 16,
    STATUS_OK = 200,
    STATUS_PARTIAL = 206,
};

struct transport {
    CURL *curl;
    int dialler;
    const struct bounds *bounds;
    struct curl_slist *connect_to;
    char detail[CURL_ERROR_SIZE];

    /* Of the exchange in progress. */
    const struct get *get;
    struct answer *answer;
    struct error *err;
    size_t head_size;
    bool body_begun;
    bool failed; /* in a callback, and `err` says why */
    bool heard_enough;
};

/* `address` is NULL, or what the host's name resolved to. */
static bool check_ceiling(const struct transport *transport, const struct address *address,
                          struct error *err)
{
    const struct location *location = transport->get->location;
    const char *path = strchr(strstr(location->url, "//") + 2, '/');
    const struct judgement verdict =
        bounds_judge_fetch(transport->bounds, &location->origin.host, location->origin.port,
                           path ? path : "/", address);
    return verdict.allowed || fail(err, ERR_DENIED, "refused by %s", verdict.reason);
}

static bool dial(const struct transport *transport, int *out, struct error *err)
{
    const struct origin *origin = &transport->get->location->origin;
    int dialler = transport->dialler;
    struct wait wait = wait_for(TRANSPORT_CONNECT_MS);
    struct resolution found = {0};
    if (!origin->host.is_address && !dialler_resolve(dialler, origin->host.text, &found, wait, err))
        return false;
    if (!found.count)
        return dialler_connect(dialler, origin->host.text, origin->port, out, wait, err);
    for (size_t i = 0; i < found.count; i++) {
        char address[ADDRESS_TEXT_SIZE];
        address_format(address, &found.address[i]);
        struct wait turn = i + 1 < found.count ? wait_within(wait, NEXT_ADDRESS_MS) : wait;
        if (check_ceiling(transport, &found.address[i], err) &&
            dialler_connect(dialler, address, origin->port, out, turn, err))
            return true;
    }
    return false;
}

static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *unused)
{
    (void)purpose;
    (void)unused;
    struct transport *transport = context;
    int fd = CURL_SOCKET_BAD;
    if (!transport->failed && !dial(transport, &fd, transport->err)) {
        enum error_kind kind = transport->err->kind;
        transport->failed = true;
        transport->answer->transient = kind != ERR_DENIED && kind != ERR_NOT_FOUND;
    }
    return fd;
}

static int skip_connect(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context;
    (void)fd;
    (void)purpose;
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static int beat(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    struct transport *transport = context;
    const struct tree_pulse *pulse = &transport->get->pulse;
    transport->failed = transport->failed || !pulse->beat(pulse->context, transport->err);
    return transport->failed;
}

static size_t count_header(char *data, size_t one, size_t size, void *context)
{
    (void)data, (void)one;
    struct transport *transport = context;
    transport->head_size += size;
    if (transport->head_size > TRANSPORT_MAX_HEAD_SIZE)
        transport->failed = !fail(transport->err, ERR_LIMIT, "its headers are longer than %d bytes",
                                  TRANSPORT_MAX_HEAD_SIZE);
    return transport->failed ? 0 : size;
}

static const char *header(const struct transport *transport, const char *name, size_t index)
{
    struct curl_header *found = NULL;
    return curl_easy_header(transport->curl, name, index, CURLH_HEADER, -1, &found) ? NULL
                                                                                    : found->value;
}

/* A server may ignore the range, and send everything. */
static bool begin_body(struct transport *transport, struct error *err)
{
    struct body *body = transport->get->body;
    autofree char *expected = must_format("bytes %lu-", body->size);
    const char *range = header(transport, "Content-Range", 0);
    transport->body_begun = true;
    if (transport->answer->status == STATUS_PARTIAL && range && text_starts(range, expected))
        return true;
    body->size = 0;
    transport->answer->transient = transport->answer->status == STATUS_PARTIAL;
    return !transport->answer->transient ||
           fail(err, ERR_PROTOCOL, "it sent another range than was asked for");
}

static bool add_to_body(struct body *body, struct slice piece, struct error *err)
{
    if (piece.size > body->max_size - body->size)
        return fail(err, ERR_LIMIT, "it sent more than the %lu bytes that were expected at most",
                    body->max_size);
    if (body->memory)
        buf_append(body->memory, piece.data, piece.size);
    else if (!file_write_at(body->fd, piece.data, piece.size, (off_t)body->size, err))
        return fail_wrap(err, "store what it sent");
    body->size += piece.size;
    return true;
}

static size_t receive(char *data, size_t one, size_t size, void *context)
{
    (void)one;
    struct transport *transport = context;
    struct answer *answer = transport->answer;
    curl_easy_getinfo(transport->curl, CURLINFO_RESPONSE_CODE, &answer->status);
    if (answer->status != STATUS_OK && answer->status != STATUS_PARTIAL) {
        size_t room = TRANSPORT_MAX_COMPLAINT_SIZE - answer->complaint.size;
        buf_append(&answer->complaint, data, MIN_OF(size, room));
        transport->heard_enough = size > room;
        return transport->heard_enough ? 0 : size;
    }
    const struct slice piece = {(const uint8_t *)data, size};
    transport->failed = !(transport->body_begun || begin_body(transport, transport->err)) ||
                        !add_to_body(transport->get->body, piece, transport->err);
    return transport->failed ? 0 : size;
}

static bool read_roots(int fd, struct buf *out, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "examine the root certificates");
    size_t size = (size_t)status.st_size;
    if (size > ROOTS_MAX_SIZE)
        return fail(err, ERR_LIMIT, "the root certificates are over %d bytes", ROOTS_MAX_SIZE);
    if (!file_read_at(fd, buf_reserve(out, size), size, 0, err))
        return false;
    buf_commit(out, size);
    return true;
}

static bool configure(struct transport *transport, const struct buf *roots)
{
    CURL *curl = transport->curl;
    struct curl_blob blob = {roots->data, roots->size, CURL_BLOB_COPY};
    return !curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket) &&
           !curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, transport) &&
           !curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, skip_connect) &&
           !curl_easy_setopt(curl, CURLOPT_CONNECT_TO, transport->connect_to) &&
           !curl_easy_setopt(curl, CURLOPT_PROXY, "") &&
           !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") &&
           !curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           !curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           !curl_easy_setopt(curl, CURLOPT_CAINFO, NULL) &&
           !curl_easy_setopt(curl, CURLOPT_CAPATH, NULL) &&
           !curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob) &&
           !curl_easy_setopt(curl, CURLOPT_USERAGENT, "airlock/" AIRLOCK_VERSION) &&
           !curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) &&
           !curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, 2L * TRANSPORT_CONNECT_MS) &&
           !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, (long)TRANSPORT_STALL_BYTES_PER_S) &&
           !curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)TRANSPORT_STALL_S) &&
           !curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BUFFER_SIZE) &&
           !curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transport->detail) &&
           !curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L) &&
           !curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, beat) &&
           !curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transport) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, count_header) &&
           !curl_easy_setopt(curl, CURLOPT_HEADERDATA, transport) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEDATA, transport);
}

bool transport_open(int dialler, const struct bounds *bounds, int roots, struct transport **out,
                    struct error *err)
{
    autobuf struct buf certificates = {0};
    if (!read_roots(roots, &certificates, err))
        return false;
    struct transport *transport = must_alloc(sizeof(*transport));
    transport->dialler = dialler;
    transport->bounds = bounds;
    transport->curl = curl_easy_init();
    transport->connect_to = curl_slist_append(NULL, ANY_HOST_TO_PLACEHOLDER);
    if (!transport->curl || !transport->connect_to || !configure(transport, &certificates)) {
        transport_close(transport);
        return fail(err, ERR_SYSTEM, "libcurl could not be set up");
    }
    *out = transport;
    return true;
}

void transport_close(struct transport *transport)
{
    if (!transport)
        return;
    curl_easy_cleanup(transport->curl);
    curl_slist_free_all(transport->connect_to);
    free(transport);
}

void answer_free(struct answer *answer)
{
    buf_free(&answer->redirect);
    buf_free(&answer->complaint);
    *answer = (struct answer){0};
}

static void add_header(struct curl_slist **headers, const char *name, const char *value)
{
    if (!value)
        return;
    autofree char *line = must_format("%s: %s", name, value);
    if (!(*headers = curl_slist_append(*headers, line)))
        abort();
}

static CURLcode perform(struct transport *transport, const struct get *get)
{
    if (get->body->memory) {
        buf_clear(get->body->memory);
        get->body->size = 0;
    }
    autofree char *range = get->body->size ? must_format("bytes=%lu-", get->body->size) : NULL;
    struct curl_slist *headers = NULL;
    add_header(&headers, "Accept", get->accept);
    add_header(&headers, "Authorization", get->authorization);
    add_header(&headers, "Range", range);
    CURLcode result = curl_easy_setopt(transport->curl, CURLOPT_URL, get->location->url);
    if (!result && !(result = curl_easy_setopt(transport->curl, CURLOPT_HTTPHEADER, headers)))
        result = curl_easy_perform(transport->curl);
    curl_easy_setopt(transport->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);
    return result;
}

static bool explain(struct transport *transport, CURLcode result, struct error *err)
{
    const char *detail = *transport->detail ? transport->detail : curl_easy_strerror(result);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return fail(err, ERR_DENIED,
                    "its certificate is not trusted (%s). For a private authority, start the "
                    "server with `serve --upstream-ca FILE`",
                    detail);
    if (result == CURLE_SSL_CONNECT_ERROR) {
        /* OpenSSL's two ways to say that the reply to its hello was not TLS. */
        transport->answer->transient =
            !strstr(detail, "wrong version number") && !strstr(detail, "packet length too long");
        return fail(err, ERR_CLOSED,
                    "TLS failed (%s). For a registry on plain HTTP, start the server with `serve "
                    "--insecure-registry %s`",
                    detail, transport->get->location->origin.name);
    }
    transport->answer->transient =
        result != CURLE_UNSUPPORTED_PROTOCOL && result != CURLE_WEIRD_SERVER_REPLY;
    return fail(err, result == CURLE_OPERATION_TIMEDOUT ? ERR_TIMEOUT : ERR_CLOSED, "%s", detail);
}

static void take_head(const struct transport *transport, struct answer *out)
{
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(transport->curl, CURLINFO_RESPONSE_CODE, &out->status);
    curl_easy_getinfo(transport->curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    out->retry_after_s = retry_after_s;
    const char *value = header(transport, "Location", 0);
    buf_append_text(&out->redirect, value ? value : "");
    for (size_t i = 0; i < MAX_CHALLENGES && (value = header(transport, "WWW-Authenticate", i));
         i++)
        challenge_parse(value, &out->challenge);
}

bool transport_get(struct transport *transport, const struct get *get, struct answer *out,
                   struct error *err)
{
    answer_free(out);
    *transport = (struct transport){
        transport->curl, transport->dialler, transport->bounds, transport->connect_to,
        .get = get,      .answer = out,      .err = err};
    const struct origin *origin = &get->location->origin;
    if (!check_ceiling(transport, NULL, err))
        return fail_wrap(err, "%s", origin->name);
    CURLcode result = perform(transport, get);
    if (transport->failed ||
        (result && !transport->heard_enough && !explain(transport, result, err)))
        return !text_starts(err->text, origin->host.text) && fail_wrap(err, "%s", origin->name);
    take_head(transport, out);
    return true;
}
