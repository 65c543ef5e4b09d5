/* One connection: its socket, its handshake and its bytes. */
#include "base/text.h"
#include "http/certificates.h"
#include "http/tls_native.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

/* In ALPN's encoding, the preferred one first. */
static const struct {
    enum tls_protocols protocol;
    const char *name;
} protocol_names[] = {{TLS_HTTP2, "\x02h2"}, {TLS_HTTP1, "\x08http/1.1"}};

struct tls {
    struct stream stream;
    SSL *ssl;
    struct buf unread;
    bool at_end;
    bool emptied;    /* the socket, by the last read */
    bool hello_only; /* the handshake stops after the client's hello */
    enum tls_protocols offered, acceptable;
    const struct certificates *certificates; /* to choose from; may be NULL */
};

/* What all connections share. A server's begins in `undecided`, until its certificate is known. */
static pthread_once_t setup_once = PTHREAD_ONCE_INIT;
static BIO_METHOD *socket_method;
static SSL_CTX *undecided;

static int socket_read(BIO *bio, char *data, int size)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (tls->unread.size) {
        size_t count = MIN_OF(tls->unread.size, (size_t)size);
        memcpy(data, tls->unread.data, count);
        buf_consume(&tls->unread, count);
        return (int)count;
    }
    ssize_t count = read(tls->stream.fd, data, (size_t)size);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_read(bio);
    tls->at_end = count == 0;
    tls->emptied = count < size;
    return (int)count;
}

static int socket_write(BIO *bio, const char *data, int size)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    ssize_t count = send(tls->stream.fd, data, (size_t)size, MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_write(bio);
    return (int)count;
}

static long socket_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static enum tls_protocols protocols_in(const uint8_t *list, size_t size)
{
    enum tls_protocols found = TLS_UNNAMED;
    for (size_t at = 0; at < size; at += 1 + (size_t)list[at])
        for (size_t i = 0; i < COUNT_OF(protocol_names); i++) {
            struct slice name = text_slice(protocol_names[i].name);
            if (name.size <= size - at && memcmp(list + at, name.data, name.size) == 0)
                found |= protocol_names[i].protocol;
        }
    return found;
}

static int on_hello(SSL *ssl, int *alert, void *unused)
{
    (void)alert, (void)unused;
    struct tls *tls = SSL_get_app_data(ssl);
    const uint8_t *extension = NULL;
    size_t size = 0;
    if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation,
                                  &extension, &size) &&
        size >= sizeof(uint16_t))
        tls->offered = protocols_in(extension + sizeof(uint16_t), size - sizeof(uint16_t));
    return tls->hello_only ? SSL_CLIENT_HELLO_RETRY : SSL_CLIENT_HELLO_SUCCESS;
}

static int choose_protocol(SSL *ssl, const uint8_t **name, uint8_t *name_size, const uint8_t *list,
                           unsigned list_size, void *unused)
{
    (void)unused;
    struct tls *tls = SSL_get_app_data(ssl);
    enum tls_protocols common = tls->acceptable & protocols_in(list, list_size);
    for (size_t i = 0; i < COUNT_OF(protocol_names); i++)
        if (common & protocol_names[i].protocol) {
            *name_size = (uint8_t)protocol_names[i].name[0];
            *name = (const uint8_t *)protocol_names[i].name + 1;
            return SSL_TLSEXT_ERR_OK;
        }
    return SSL_TLSEXT_ERR_NOACK;
}

static int choose_certificate(SSL *ssl, int *alert, void *unused)
{
    (void)alert, (void)unused;
    const struct tls *tls = SSL_get_app_data(ssl);
    const char *name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
    struct tls_context *found =
        tls->certificates && name ? certificates_find(tls->certificates, name) : NULL;
    return found && SSL_set_SSL_CTX(ssl, native(found)) ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

struct tls_context *tls_context_new(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        abort();
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    SSL_CTX_set_tlsext_servername_callback(context, choose_certificate);
    return (struct tls_context *)context;
}

static void set_up(void)
{
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "socket");
    if (!socket_method || !BIO_meth_set_read(socket_method, socket_read) ||
        !BIO_meth_set_write(socket_method, socket_write) ||
        !BIO_meth_set_ctrl(socket_method, socket_control))
        abort();
    undecided = native(tls_context_new());
}

/* After a call that returned `result`: true when it is worth making again. */
static bool retry(struct tls *tls, int result, struct wait wait, struct error *err)
{
    int problem = SSL_get_error(tls->ssl, result);
    long verdict = SSL_get_verify_result(tls->ssl);
    if (problem == SSL_ERROR_WANT_READ || problem == SSL_ERROR_WANT_WRITE)
        return wait_to_retry(tls->stream.fd, problem == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT,
                             wait, err);
    if (verdict != X509_V_OK)
        return fail(err, ERR_DENIED, "the certificate is not trusted: %s",
                    X509_verify_cert_error_string(verdict));
    if (problem == SSL_ERROR_ZERO_RETURN || (problem == SSL_ERROR_SYSCALL && tls->at_end))
        return fail(err, ERR_CLOSED, "the connection was closed before TLS had ended");
    if (problem == SSL_ERROR_SYSCALL)
        return fail_errno(err, "TLS");
    return fail_tls(err, ERR_PROTOCOL, "TLS");
}

static bool stream_read(struct stream *stream, void *data, size_t size, size_t *got,
                        struct wait wait, struct error *err)
{
    struct tls *tls = stream->context;
    do {
        ERR_clear_error();
        *got = 0;
        if (SSL_read_ex(tls->ssl, data, size, got) ||
            SSL_get_error(tls->ssl, 0) == SSL_ERROR_ZERO_RETURN)
            return true;
    } while (retry(tls, 0, wait, err));
    return false;
}

static bool stream_write(struct stream *stream, struct slice data, size_t *sent, struct wait wait,
                         struct error *err)
{
    struct tls *tls = stream->context;
    do {
        ERR_clear_error();
        if (SSL_write_ex(tls->ssl, data.data, data.size, sent))
            return true;
    } while (retry(tls, 0, wait, err));
    return false;
}

/* With `context` NULL, a server whose certificate is not yet known. */
static struct tls *tls_new(int fd, SSL_CTX *context)
{
    static const struct stream_operations operations = {stream_read, stream_write};
    pthread_once(&setup_once, set_up);
    struct tls *tls = must_alloc(sizeof(*tls));
    tls->stream = (struct stream){.op = &operations, .fd = fd, .context = tls};
    tls->ssl = SSL_new(context ? context : undecided);
    BIO *bio = BIO_new(socket_method);
    if (!tls->ssl || !bio || !SSL_set_app_data(tls->ssl, tls))
        abort();
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    return tls;
}

void tls_drop(struct tls **tls)
{
    if (!*tls)
        return;
    SSL_free((*tls)->ssl);
    buf_free(&(*tls)->unread);
    free(pointer_move(tls));
}

static bool shake_hands(struct tls *tls, struct wait wait, struct error *err)
{
    int result = 0;
    do {
        ERR_clear_error();
        result = SSL_do_handshake(tls->ssl);
        if (result == 1 || SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_CLIENT_HELLO_CB)
            return true;
    } while (retry(tls, result, wait, err));
    return false;
}

struct tls *tls_server_on(int fd, struct slice unread)
{
    struct tls *tls = tls_new(fd, NULL);
    buf_append(&tls->unread, unread.data, unread.size);
    SSL_set_accept_state(tls->ssl);
    return tls;
}

bool tls_read_hello(struct tls *tls, enum tls_protocols *offered, struct wait wait,
                    struct error *err)
{
    tls->hello_only = true;
    bool ok = shake_hands(tls, wait, err);
    *offered = tls->offered;
    return ok;
}

bool tls_accept(struct tls *tls, struct tls_context *context, enum tls_protocols protocols,
                struct wait wait, struct error *err)
{
    tls->hello_only = false;
    tls->acceptable = protocols;
    if (!SSL_set_SSL_CTX(tls->ssl, native(context)))
        return fail_tls(err, ERR_SYSTEM, "cannot use the certificate");
    return shake_hands(tls, wait, err);
}

bool tls_accept_by_name(struct tls *tls, const struct certificates *certificates,
                        enum tls_protocols protocols, struct wait wait, struct error *err)
{
    tls->certificates = certificates;
    return tls_accept(tls, certificates->context[0], protocols, wait, err);
}

/* Not by way of `undecided`: a change of context would keep that one's rules for the client. */
bool tls_accept_mutual(int fd, struct tls_context *context, struct tls **out, struct wait wait,
                       struct error *err)
{
    autotls struct tls *tls = tls_new(fd, native(context));
    SSL_set_accept_state(tls->ssl);
    if (!shake_hands(tls, wait, err))
        return false;
    *out = pointer_move(&tls);
    return true;
}

static bool expect_host(SSL *ssl, const char *host)
{
    struct in6_addr address;
    X509_VERIFY_PARAM *expected = SSL_get0_param(ssl);
    if (inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1)
        return X509_VERIFY_PARAM_set1_ip_asc(expected, host);
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* To OpenSSL an empty name means any host, and a leading dot any subdomain. */
    return *host && *host != '.' && X509_VERIFY_PARAM_set1_host(expected, host, 0) &&
           SSL_set_tlsext_host_name(ssl, host);
}

bool tls_connect(int fd, struct tls_context *context, const char *host,
                 enum tls_protocols protocols, struct tls **out, struct wait wait,
                 struct error *err)
{
    autotls struct tls *tls = tls_new(fd, native(context));
    autobuf struct buf offer = {0};
    for (size_t i = 0; i < COUNT_OF(protocol_names); i++)
        if (protocols & protocol_names[i].protocol)
            buf_append_text(&offer, protocol_names[i].name);
    SSL_set_connect_state(tls->ssl);
    if (!expect_host(tls->ssl, host) || SSL_set_alpn_protos(tls->ssl, offer.data, offer.size))
        return fail(err, ERR_INVALID, "\"%s\" cannot be the name of a TLS server", host);
    if (!shake_hands(tls, wait, err))
        return false;
    if (tls_protocol(tls) & ~protocols)
        return fail(err, ERR_PROTOCOL, "the server chose a protocol that was not offered");
    *out = pointer_move(&tls);
    return true;
}

enum tls_protocols tls_protocol(const struct tls *tls)
{
    const uint8_t *name = NULL;
    unsigned size = 0;
    SSL_get0_alpn_selected(tls->ssl, &name, &size);
    for (size_t i = 0; i < COUNT_OF(protocol_names); i++)
        if (size == (unsigned)protocol_names[i].name[0] &&
            memcmp(name, protocol_names[i].name + 1, size) == 0)
            return protocol_names[i].protocol;
    return TLS_UNNAMED;
}

struct stream *tls_stream(struct tls *tls)
{
    return &tls->stream;
}

bool tls_has_unread(const struct tls *tls)
{
    return tls->unread.size || SSL_pending(tls->ssl) > 0;
}

void tls_read_ahead(struct tls *tls)
{
    SSL_set_read_ahead(tls->ssl, 1);
}

bool tls_is_drained(const struct tls *tls)
{
    return tls->emptied && !tls->unread.size && !SSL_has_pending(tls->ssl);
}

void tls_finish(struct tls *tls, struct wait wait)
{
    struct error err = {0};
    int result = 0;
    do {
        ERR_clear_error();
        result = SSL_shutdown(tls->ssl);
    } while (result < 0 && SSL_want_write(tls->ssl) && retry(tls, result, wait, &err));
}
