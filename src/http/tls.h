/* Either end of TLS 1.2 or 1.3 over a non-blocking socket, as a `struct stream`. */
#pragma once

#include "http/stream.h"

/* What may be spoken inside, as a set. */
enum tls_protocols {
    TLS_UNNAMED = 0, /* no ALPN */
    TLS_HTTP1 = 1,
    TLS_HTTP2 = 2,
};

/* Settings that any number of connections and threads share. Connections keep theirs alive. */
struct tls_context;

#define autotlscontext __attribute__((cleanup(tls_context_drop)))
void tls_context_drop(struct tls_context **context);
/* Another reference, to be dropped too. */
struct tls_context *tls_context_share(struct tls_context *context);

/* From PEM: a leaf followed by its intermediates, and the leaf's key. */
MUST_USE bool tls_server_context(const char *chain, const char *key, struct tls_context **out,
                                 struct error *err);
/* Trusts these PEM certificates and no others. */
MUST_USE bool tls_client_context(struct slice roots, struct tls_context **out, struct error *err);
/* For either end of TLS 1.3. The other must show a certificate from `root`, which is PEM too. */
MUST_USE bool tls_mutual_context(const char *chain, const char *key, const char *root,
                                 struct tls_context **out, struct error *err);
/* Takes any certificate: only for a peer that is known by the way to it. */
struct tls_context *tls_unverifying_context(void);

struct tls;
struct certificates;

/* Sends nothing, so that the peer sees a broken connection unless tls_finish came first. */
#define autotls __attribute__((cleanup(tls_drop)))
void tls_drop(struct tls **tls);

/* `fd` is borrowed. `unread` is what was already taken from it; it is copied. */
struct tls *tls_server_on(int fd, struct slice unread);
/* Reads the client's hello and answers nothing yet. It is optional, and comes before tls_accept. */
MUST_USE bool tls_read_hello(struct tls *tls, enum tls_protocols *offered, struct wait wait,
                             struct error *err);
/* Agrees on the newest of `protocols` that the client offers, or on none. */
MUST_USE bool tls_accept(struct tls *tls, struct tls_context *context, enum tls_protocols protocols,
                         struct wait wait, struct error *err);
/* The same with one of several certificates, which must outlive the call. */
MUST_USE bool tls_accept_by_name(struct tls *tls, const struct certificates *certificates,
                                 enum tls_protocols protocols, struct wait wait, struct error *err);
/* `fd` is borrowed, and `context` is a mutual one. */
MUST_USE bool tls_accept_mutual(int fd, struct tls_context *context, struct tls **out,
                                struct wait wait, struct error *err);

/* `fd` is borrowed. A certificate that is not good for `host`, a name or address, is ERR_DENIED. */
MUST_USE bool tls_connect(int fd, struct tls_context *context, const char *host,
                          enum tls_protocols protocols, struct tls **out, struct wait wait,
                          struct error *err);

enum tls_protocols tls_protocol(const struct tls *tls);
/*
 * Valid until the drop, for one thread at a time. An end without the peer's close_notify is
 * ERR_CLOSED. After a write has timed out, the next must begin with the same bytes.
 */
struct stream *tls_stream(struct tls *tls);
/* Whether bytes have left the socket, and so wake no poll, but have not been read. */
bool tls_has_unread(const struct tls *tls);
/* From now on, a read takes all that the socket has, and not one record in two calls. */
void tls_read_ahead(struct tls *tls);
/* Whether all that the socket had at the last look has been read. */
bool tls_is_drained(const struct tls *tls);
/* Says that all has been sent, as far as `wait` allows. Reading may go on. */
void tls_finish(struct tls *tls, struct wait wait);
