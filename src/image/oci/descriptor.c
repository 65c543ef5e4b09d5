#include "image/oci/descriptor.h"

#include "base/json.h"
#include "base/text.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

const char *oci_text(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    const char *text = json_string_value(value);
    return json_is_text(value) ? text : "";
}

bool oci_is_config_type(const char *media_type)
{
    /* Some early versions of Docker pushed the last. */
    return text_equal(media_type, "application/vnd.oci.image.config.v1+json") ||
           text_equal(media_type, "application/vnd.docker.container.image.v1+json") ||
           text_equal(media_type, "application/octet-stream");
}

bool oci_digest_parse(const char *text, char out[DIGEST_SIZE], struct error *err)
{
    if (text_starts(text, "sha512:"))
        return fail(err, ERR_UNSUPPORTED, "a digest is SHA-512, and only SHA-256 is supported");
    if (!text_starts(text, OCI_SHA256) || !digest_valid(text + strlen(OCI_SHA256)))
        return fail(err, ERR_INVALID,
                    "a digest must be " OCI_SHA256 " and 64 lower-case hex digits");
    text_copy(out, DIGEST_SIZE, text + strlen(OCI_SHA256));
    return true;
}

bool oci_descriptor_parse(const json_t *object, struct oci_descriptor *out, struct error *err)
{
    const json_t *size = json_object_get(object, "size");
    out->size = (uint64_t)json_integer_value(size);
    return oci_digest_parse(oci_text(object, "digest"), out->digest, err) &&
           ((json_is_integer(size) && out->size <= OCI_MAX_BLOB_SIZE) ||
            fail(err, ERR_INVALID, "its size is missing or out of range"));
}

bool oci_list(const json_t *object, const char *key, const json_t **out, struct error *err)
{
    *out = json_object_get(object, key);
    return !*out || json_is_null(*out) || json_is_array(*out) ||
           fail(err, ERR_INVALID, "\"%s\" is not a list", key);
}

bool oci_check_size(uint64_t expected, uint64_t found, struct error *err)
{
    return found == expected ||
           fail(err, ERR_INVALID, "it is damaged: it has %lu bytes instead of %lu", found,
                expected);
}

bool oci_check_digest(const char *expected, const char *found, struct error *err)
{
    return text_equal(found, expected) ||
           fail(err, ERR_INVALID,
                "it is damaged: its digest is " OCI_SHA256 "%s instead of " OCI_SHA256 "%s", found,
                expected);
}

static void context_drop(EVP_MD_CTX **context)
{
    EVP_MD_CTX_free(*context);
}

bool extent_digest(struct extent extent, struct tree_pulse pulse, char out[DIGEST_SIZE],
                   struct error *err)
{
    __attribute__((cleanup(context_drop))) EVP_MD_CTX *context = EVP_MD_CTX_new();
    autofree uint8_t *block = must_alloc(MIN_OF(extent.size, MIB));
    bool hashed = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL);
    for (uint64_t done = 0; hashed && done < extent.size; done += MIB) {
        size_t size = MIN_OF(extent.size - done, MIB);
        if (!pulse.beat(pulse.context, err) ||
            !file_read_at(extent.fd, block, size, (off_t)(extent.offset + done), err))
            return false;
        hashed = EVP_DigestUpdate(context, block, size);
    }
    uint8_t hash[SHA256_DIGEST_LENGTH];
    if (!hashed || !EVP_DigestFinal_ex(context, hash, NULL))
        return fail(err, ERR_SYSTEM, "OpenSSL could not compute SHA-256");
    text_hex(out, hash, sizeof(hash));
    return true;
}
