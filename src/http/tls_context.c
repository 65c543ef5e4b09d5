/* What an end of TLS shows and whom it trusts, from PEM. */
#include "base/text.h"
#include "http/tls_native.h"

#include <limits.h>
#include <openssl/pem.h>

void tls_context_drop(struct tls_context **context)
{
    SSL_CTX_free(native(pointer_move(context)));
}

struct tls_context *tls_context_share(struct tls_context *context)
{
    SSL_CTX_up_ref(native(context));
    return context;
}

static BIO *reader_of(struct slice text)
{
    BIO *bio = BIO_new_mem_buf(text.size ? (const void *)text.data : "",
                               (int)MIN_OF(text.size, (size_t)INT_MAX));
    if (!bio)
        abort();
    return bio;
}

static bool use_identity(SSL_CTX *context, BIO *chain, BIO *key_text)
{
    X509 *leaf = PEM_read_bio_X509(chain, NULL, NULL, NULL);
    /* With an empty password given, OpenSSL does not ask the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, "");
    bool ok = leaf && key && SSL_CTX_use_cert_and_key(context, leaf, key, NULL, 1) == 1;
    X509_free(leaf);
    EVP_PKEY_free(key);
    for (X509 *issuer = NULL; ok && (issuer = PEM_read_bio_X509(chain, NULL, NULL, NULL));) {
        ok = SSL_CTX_add1_chain_cert(context, issuer);
        X509_free(issuer);
    }
    return ok;
}

static bool take_identity(struct tls_context *context, const char *chain, const char *key,
                          struct error *err)
{
    BIO *chain_text = reader_of(text_slice(chain)), *key_text = reader_of(text_slice(key));
    ERR_clear_error();
    bool ok = use_identity(native(context), chain_text, key_text);
    BIO_free(chain_text);
    BIO_free(key_text);
    return ok || fail_tls(err, ERR_INVALID, "cannot use the certificate and its key");
}

bool tls_server_context(const char *chain, const char *key, struct tls_context **out,
                        struct error *err)
{
    autotlscontext struct tls_context *context = tls_context_new();
    if (!take_identity(context, chain, key, err))
        return false;
    *out = pointer_move(&context);
    return true;
}

bool tls_client_context(struct slice roots, struct tls_context **out, struct error *err)
{
    autotlscontext struct tls_context *context = tls_context_new();
    X509_STORE *store = SSL_CTX_get_cert_store(native(context));
    BIO *text = reader_of(roots);
    size_t count = 0;
    /* One certificate that cannot be read must not hide those after it. */
    for (size_t left = SIZE_MAX; BIO_ctrl_pending(text) < left;) {
        left = BIO_ctrl_pending(text);
        X509 *root = PEM_read_bio_X509_AUX(text, NULL, NULL, NULL);
        count += root && X509_STORE_add_cert(store, root);
        X509_free(root);
    }
    BIO_free(text);
    ERR_clear_error();
    if (!count)
        return fail(err, ERR_INVALID, "there is no certificate to trust");
    /* What was given is trusted even if it is an intermediate. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_verify(native(context), SSL_VERIFY_PEER, NULL);
    *out = pointer_move(&context);
    return true;
}

bool tls_mutual_context(const char *chain, const char *key, const char *root,
                        struct tls_context **out, struct error *err)
{
    autotlscontext struct tls_context *context = NULL;
    if (!tls_client_context(text_slice(root), &context, err) ||
        !take_identity(context, chain, key, err))
        return false;
    SSL_CTX_set_min_proto_version(native(context), TLS1_3_VERSION);
    SSL_CTX_set_verify(native(context), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    *out = pointer_move(&context);
    return true;
}

static int accept_any(X509_STORE_CTX *chain, void *unused)
{
    (void)chain, (void)unused;
    return 1;
}

struct tls_context *tls_unverifying_context(void)
{
    struct tls_context *context = tls_context_new();
    SSL_CTX_set_cert_verify_callback(native(context), accept_any, NULL);
    return context;
}
