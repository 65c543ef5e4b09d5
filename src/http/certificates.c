#include "http/certificates.h"

#include "base/base64.h"
#include "base/bom.h"
#include "base/text.h"
#include "http/tls_native.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>

static X509 *leaf_of(struct tls_context *context)
{
    return SSL_CTX_get0_certificate(native(context));
}

void certificates_free(struct certificates *certificates)
{
    while (certificates->count)
        tls_context_drop(&certificates->context[--certificates->count]);
}

/* Files that were joined can have a mark at the start of each. */
static void append_without_marks(struct buf *out, struct slice text)
{
    buf_reserve(out, text.size);
    for (size_t at = 0; at < text.size; at++) {
        size_t mark_size = bom_size((struct slice){text.data + at, text.size - at});
        if (mark_size)
            at += mark_size - 1;
        else
            buf_append(out, text.data + at, 1);
    }
}

static bool check_chain(const char *chain, struct error *err)
{
    BIO *text = BIO_new_mem_buf(chain, -1);
    size_t count = 0;
    ERR_clear_error();
    for (X509 *each = NULL; (each = PEM_read_bio_X509(text, NULL, NULL, "")); X509_free(each))
        count++;
    bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    BIO_free(text);
    if (!reached_end)
        return fail(err, ERR_INVALID, "certificate %zu of the chain is damaged", count + 1);
    return count || fail(err, ERR_INVALID, "there is no PEM certificate");
}

static bool check_key(const char *chain, const char *key, struct error *err)
{
    if (strstr(key, "-----BEGIN ENCRYPTED") || strstr(key, "Proc-Type: 4,ENCRYPTED"))
        return fail(err, ERR_INVALID,
                    "the key is encrypted; `openssl pkey -in FILE -out NEW` gives a plain one");
    BIO *chain_text = BIO_new_mem_buf(chain, -1), *key_text = BIO_new_mem_buf(key, -1);
    X509 *leaf = PEM_read_bio_X509(chain_text, NULL, NULL, "");
    EVP_PKEY *private_key = PEM_read_bio_PrivateKey(key_text, NULL, NULL, "");
    bool found = private_key, matches = found && X509_check_private_key(leaf, private_key) == 1;
    EVP_PKEY_free(private_key);
    X509_free(leaf);
    BIO_free(key_text);
    BIO_free(chain_text);
    if (!found)
        return fail(err, ERR_INVALID, "there is no PEM private key");
    return matches ||
           fail(err, ERR_INVALID, "the key does not belong to the first certificate of the chain");
}

bool certificates_add(struct certificates *certificates, struct slice chain, struct slice key,
                      struct error *err)
{
    if (certificates->count == CERTIFICATES_MAX)
        return fail(err, ERR_INVALID, "there may be at most %d certificates", CERTIFICATES_MAX);
    autowipe struct buf clean_chain = {0};
    autowipe struct buf clean_key = {0};
    append_without_marks(&clean_chain, chain);
    append_without_marks(&clean_key, key);
    const char *chain_text = buf_text(&clean_chain), *key_text = buf_text(&clean_key);
    bool ok =
        check_chain(chain_text, err) && check_key(chain_text, key_text, err) &&
        tls_server_context(chain_text, key_text, &certificates->context[certificates->count], err);
    ERR_clear_error();
    certificates->count += ok;
    return ok;
}

struct tls_context *certificates_find(const struct certificates *certificates, const char *host)
{
    static const unsigned passes[] = {X509_CHECK_FLAG_NO_WILDCARDS,
                                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS};
    size_t size = strlen(host);
    size -= size && host[size - 1] == '.';
    for (size_t pass = 0; size && pass < COUNT_OF(passes); pass++)
        for (size_t i = 0; i < certificates->count; i++) {
            X509 *leaf = leaf_of(certificates->context[i]);
            if (X509_check_host(leaf, host, size, passes[pass], NULL) == 1 ||
                X509_check_ip_asc(leaf, host, 0) == 1)
                return certificates->context[i];
        }
    return NULL;
}

static void add_host(const GENERAL_NAME *name, struct names *out)
{
    if (name->type != GEN_DNS && name->type != GEN_IPADD)
        return;
    const ASN1_STRING *value = GENERAL_NAME_get0_value(name, NULL);
    const uint8_t *data = ASN1_STRING_get0_data(value);
    size_t size = (size_t)ASN1_STRING_length(value);
    char address[INET6_ADDRSTRLEN];
    if (name->type == GEN_DNS) {
        autofree char *text = must_strndup((const char *)data, size);
        names_add(out, text);
    } else if (size == sizeof(struct in_addr) || size == sizeof(struct in6_addr)) {
        int family = size == sizeof(struct in_addr) ? AF_INET : AF_INET6;
        names_add(out, inet_ntop(family, data, address, sizeof(address)));
    }
}

void certificates_hosts(const struct certificates *certificates, struct names *out)
{
    for (size_t i = 0; i < certificates->count; i++) {
        GENERAL_NAMES *names =
            X509_get_ext_d2i(leaf_of(certificates->context[i]), NID_subject_alt_name, NULL, NULL);
        for (int at = 0; at < sk_GENERAL_NAME_num(names); at++)
            add_host(sk_GENERAL_NAME_value(names, at), out);
        GENERAL_NAMES_free(names);
    }
}

bool certificate_is_current(struct tls_context *context)
{
    const X509 *leaf = leaf_of(context);
    return X509_cmp_timeframe(NULL, X509_get0_notBefore(leaf), X509_get0_notAfter(leaf)) == 0;
}

void certificate_pin(struct tls_context *context, char out[KEY_PIN_SIZE])
{
    uint8_t *key = NULL, digest[SHA256_DIGEST_LENGTH];
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(leaf_of(context)), &key);
    if (size <= 0 || !SHA256(key, (size_t)size, digest))
        abort();
    OPENSSL_free(key);
    autobuf struct buf text = {0};
    base64_encode(&text, (struct slice){digest, sizeof(digest)});
    text_format(out, KEY_PIN_SIZE, "sha256//%s", buf_text(&text));
}
