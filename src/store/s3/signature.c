#include "store/s3/signature.h"

#include "base/digest.h"
#include "base/text.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define UNRESERVED "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

void s3_encode(struct buf *out, const char *text, bool is_path)
{
    for (; *text; text++)
        if (strchr(UNRESERVED, *text) || (is_path && *text == '/'))
            buf_append(out, text, 1);
        else
            buf_printf(out, "%%%02X", (unsigned char)*text);
}

/* Replaces the key with what it makes of `text`. */
static void chain(struct buf *key, const char *text)
{
    uint8_t next[SHA256_DIGEST_LENGTH];
    if (!HMAC(EVP_sha256(), key->data, (int)key->size, (const uint8_t *)text, strlen(text), next,
              NULL))
        abort();
    buf_wipe(key);
    buf_append(key, next, sizeof(next));
    explicit_bzero(next, sizeof(next));
}

void s3_sign(struct buf *out, const struct s3_site *site, const struct s3_signing *signing)
{
    autowipe struct buf canonical = {0};
    autobuf struct buf names = {0};
    buf_printf(&canonical, "%s\n%s\n%s\n", signing->method, signing->path, signing->query);
    for (size_t i = 0; i < signing->header_count; i++) {
        buf_printf(&canonical, "%s:%s\n", signing->header[i].name, signing->header[i].value);
        buf_printf(&names, "%s%s", i ? ";" : "", signing->header[i].name);
    }
    buf_printf(&canonical, "\n%s\n%s", buf_text(&names), signing->body_digest);
    char digest[DIGEST_SIZE];
    digest_bytes(digest, buf_slice(&canonical));

    autofree char *day = must_strndup(signing->time, strcspn(signing->time, "T"));
    autofree char *scope = must_format("%s/%s/s3/aws4_request", day, site->region);
    autofree char *statement = must_format(ALGORITHM "\n%s\n%s\n%s", signing->time, scope, digest);
    const char *const links[] = {day, site->region, "s3", "aws4_request", statement};
    autowipe struct buf key = {0};
    buf_printf(&key, "AWS4%s", site->secret_key);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        chain(&key, links[i]);
    text_hex(digest, key.data, key.size);
    buf_printf(out, ALGORITHM " Credential=%s/%s,SignedHeaders=%s,Signature=%s", site->access_key,
               scope, buf_text(&names), digest);
}
