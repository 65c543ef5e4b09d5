#include "api/envd/signature.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/text.h"
#include "control/entry.h"
#include "control/refusal.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#define VERSION_PREFIX "v1_"

/* The digest is of "path:operation:username:token", and then ":expiration" if there is one. */
struct signature {
    struct buf digest;
    EVP_MD_CTX *before_token; /* so that a long path does not make a search dearer */
    char after_token[sizeof(":18446744073709551615")];
    uint64_t expires_at_s;
};

static void signature_free(struct signature *signature)
{
    buf_free(&signature->digest);
    EVP_MD_CTX_free(signature->before_token);
}

static bool decode_digest(const char *text, struct buf *out)
{
    if (!text_starts(text, VERSION_PREFIX))
        return false;
    autofree char *padded = must_format("%s=", text + strlen(VERSION_PREFIX));
    /* A '+' that was copied into a URL as it is has become a space. */
    for (char *space = padded; (space = strchr(space, ' '));)
        *space = '+';
    return base64_decode(out, text_slice(padded)) && out->size == SHA256_DIGEST_LENGTH;
}

static bool parse(const struct url *url, const char *operation, struct signature *out)
{
    const char *path = url_query(url, "path");
    const char *user = url_query(url, "username");
    const char *expiration = url_query(url, "signature_expiration");
    out->expires_at_s = INT64_MAX;
    /* With a colon in the user, one signed text could be cut into fields in two ways. */
    if (!decode_digest(url_query(url, "signature"), &out->digest) || (user && strchr(user, ':')) ||
        (expiration &&
         (!text_to_number(expiration, INT64_MAX, &out->expires_at_s) ||
          !text_format(out->after_token, sizeof(out->after_token), ":%s", expiration))))
        return false;
    autofree char *text = must_format("%s:%s:%s:", path ? path : "", operation, user ? user : "");
    out->before_token = EVP_MD_CTX_new();
    return out->before_token && EVP_DigestInit_ex(out->before_token, EVP_sha256(), NULL) &&
           EVP_DigestUpdate(out->before_token, text, strlen(text));
}

static bool was_made_with(const void *context, const char *token)
{
    const struct signature *signature = context;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool hashed = hash && EVP_MD_CTX_copy_ex(hash, signature->before_token) &&
                  EVP_DigestUpdate(hash, token, strlen(token)) &&
                  EVP_DigestUpdate(hash, signature->after_token, strlen(signature->after_token)) &&
                  EVP_DigestFinal_ex(hash, digest, NULL);
    EVP_MD_CTX_free(hash);
    return hashed && CRYPTO_memcmp(digest, signature->digest.data, sizeof(digest)) == 0;
}

/* False. */
static bool refuse_signature(struct envd_call *call)
{
    return refuse(&call->why, ERR_DENIED, REASON_BAD_TOKEN,
                  "invalid signature: it is for another path, user, time or method, or for a "
                  "sandbox that is gone");
}

bool envd_check_signature(struct envd_call *call, const char *operation)
{
    struct guest_address *address = &call->address;
    __attribute__((cleanup(signature_free))) struct signature signature = {0};
    if (!parse(&call->exchange->url, operation, &signature))
        return refuse_signature(call);
    if (!address->given_id[0]) {
        if (!control_search_entry_tokens(call->control, was_made_with, &signature,
                                         address->sandbox_id, &call->why.error))
            return call->why.error.kind == ERR_NOT_FOUND && refuse_signature(call);
        id_compact(address->sandbox_id, address->given_id);
    }
    if (!envd_find_sandbox(call))
        return false;
    char token[TOKEN_SIZE];
    control_entry_token(call->control, address->sandbox_id, ENTRY_AGENT, token);
    if (!was_made_with(&signature, token))
        return refuse_signature(call);
    /* Clients compare these words. */
    return (uint64_t)(clock_wall_ms() / 1000) <= signature.expires_at_s ||
           refuse(&call->why, ERR_DENIED, REASON_BAD_TOKEN, "signature is already expired");
}
