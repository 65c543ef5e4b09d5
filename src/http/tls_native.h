/* OpenSSL's side of tls.h. Only for this folder. */
#pragma once

#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

/* A `struct tls_context` is OpenSSL's own, which counts its references. */
static inline SSL_CTX *native(struct tls_context *context)
{
    return (SSL_CTX *)context;
}

static inline bool fail_tls(struct error *err, enum error_kind kind, const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return fail(err, kind, "%s: %s", what, reason ? reason : "unknown error");
}

/* With the options and callbacks that every connection needs, and no certificate yet. */
struct tls_context *tls_context_new(void);
