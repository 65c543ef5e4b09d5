#include "base/digest.h"

#include "base/text.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

void digest_bytes(char out[DIGEST_SIZE], struct slice bytes)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    if (!EVP_Digest(bytes.data, bytes.size, hash, NULL, EVP_sha256(), NULL))
        abort();
    text_hex(out, hash, sizeof(hash));
}

bool digest_file(char out[DIGEST_SIZE], int fd, struct error *err)
{
    autofree uint8_t *block = must_alloc(MIB);
    uint8_t hash[SHA256_DIGEST_LENGTH];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool hashed = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    ssize_t count = 0;
    for (off_t at = 0; hashed && (count = pread(fd, block, MIB, at)) > 0; at += count)
        hashed = EVP_DigestUpdate(context, block, (size_t)count);
    if (count < 0)
        error_set_errno(err, "read the file to hash");
    hashed = hashed && EVP_DigestFinal_ex(context, hash, NULL);
    EVP_MD_CTX_free(context);
    if (!hashed)
        return fail(err, ERR_SYSTEM, "OpenSSL could not compute SHA-256");
    text_hex(out, hash, sizeof(hash));
    return count == 0;
}

bool digest_valid(const char *text)
{
    return text_is_hex(text, DIGEST_SIZE - 1) && !text[DIGEST_SIZE - 1];
}
