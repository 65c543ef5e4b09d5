#include "store/s3/envelope.h"

#include "base/id.h"
#include "base/reader.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#define MAGIC "airlock"

enum {
    SALT_SIZE = 32,
    CHECK_SIZE = 8,
    SALTED_SIZE = sizeof(MAGIC) + 1 + SALT_SIZE,
    KEY_SIZE = 32,
    LENGTH_SIZE = 3,
    HEAD_SIZE = LENGTH_SIZE + 1,
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
};

_Static_assert(SALTED_SIZE + CHECK_SIZE == ENVELOPE_HEADER_SIZE, "the header's parts");

void envelope_free(struct envelope *envelope)
{
    EVP_CIPHER_CTX_free(envelope->cipher);
    buf_free(&envelope->pending);
    *envelope = (struct envelope){0};
}

static void derive(const struct envelope *envelope, const char *purpose, const uint8_t *header,
                   const char *name, uint8_t out[KEY_SIZE])
{
    autobuf struct buf subject = {0};
    buf_append_text(&subject, purpose);
    buf_append(&subject, header, SALTED_SIZE);
    buf_append_text(&subject, name);
    if (!HMAC(EVP_sha256(), envelope->cluster_key, BUCKET_KEY_SIZE, subject.data, subject.size, out,
              NULL))
        abort();
}

static bool start_cipher(struct envelope *envelope, const uint8_t *header, bool sealing,
                         struct error *err)
{
    uint8_t key[KEY_SIZE];
    derive(envelope, "key", header, envelope->name, key);
    envelope->cipher = EVP_CIPHER_CTX_new();
    bool started = envelope->cipher &&
                   EVP_CipherInit_ex(envelope->cipher, EVP_aes_256_gcm(), NULL, key, NULL, sealing);
    explicit_bzero(key, sizeof(key));
    return started || fail(err, ERR_SYSTEM, "OpenSSL has no AES-256-GCM");
}

/* In place, on a whole chunk with `size` bytes between its head and its tag. */
static bool transform(struct envelope *envelope, uint8_t *chunk, size_t size)
{
    EVP_CIPHER_CTX *cipher = envelope->cipher;
    uint8_t *text = chunk + HEAD_SIZE, *tag = text + size;
    uint8_t nonce[NONCE_SIZE] = {0};
    for (size_t i = 0; i < sizeof(envelope->chunk_count); i++)
        nonce[NONCE_SIZE - 1 - i] = (uint8_t)(envelope->chunk_count >> (8 * i));
    envelope->chunk_count++;
    bool sealing = EVP_CIPHER_CTX_is_encrypting(cipher);
    int done = 0;
    return EVP_CipherInit_ex(cipher, NULL, NULL, NULL, nonce, -1) == 1 &&
           EVP_CipherUpdate(cipher, NULL, &done, chunk, HEAD_SIZE) == 1 &&
           EVP_CipherUpdate(cipher, text, &done, text, (int)size) == 1 &&
           (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag) == 1) &&
           EVP_CipherFinal_ex(cipher, tag, &done) == 1 &&
           (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag) == 1);
}

static bool write_header(struct envelope *envelope, byte_sink *write, void *context,
                         struct error *err)
{
    uint8_t header[ENVELOPE_HEADER_SIZE] = MAGIC, check[KEY_SIZE];
    header[sizeof(MAGIC)] = ENVELOPE_FORMAT;
    random_fill(header + SALTED_SIZE - SALT_SIZE, SALT_SIZE);
    derive(envelope, "check", header, "", check);
    memcpy(header + SALTED_SIZE, check, CHECK_SIZE);
    return start_cipher(envelope, header, true, err) &&
           write(context, (struct slice){header, sizeof(header)}, err);
}

bool envelope_seal(struct envelope *envelope, struct slice chunk, bool last, byte_sink *write,
                   void *context, struct error *err)
{
    if (chunk.size > ENVELOPE_CHUNK_MAX)
        abort();
    if (!envelope->cipher && !write_header(envelope, write, context, err))
        return false;
    struct buf *sealed = &envelope->pending;
    buf_clear(sealed);
    buf_append_be(sealed, chunk.size, LENGTH_SIZE);
    buf_append_be(sealed, last, 1);
    buf_append(sealed, chunk.data, chunk.size);
    buf_append(sealed, (const uint8_t[TAG_SIZE]){0}, TAG_SIZE);
    if (!transform(envelope, sealed->data, chunk.size))
        return fail(err, ERR_SYSTEM, "OpenSSL could not encrypt");
    return write(context, buf_slice(sealed), err);
}

static bool read_header(struct envelope *envelope, struct error *err)
{
    const uint8_t *header = envelope->pending.data;
    uint8_t check[KEY_SIZE];
    if (memcmp(header, MAGIC, sizeof(MAGIC)) != 0)
        return fail(err, ERR_PRECONDITION, "it is damaged: it does not start as ours do");
    if (header[sizeof(MAGIC)] != ENVELOPE_FORMAT)
        return fail(err, ERR_PRECONDITION, "it has format %u, which needs a newer Airlock",
                    header[sizeof(MAGIC)]);
    derive(envelope, "check", header, "", check);
    if (CRYPTO_memcmp(check, header + SALTED_SIZE, CHECK_SIZE) != 0)
        return fail(err, ERR_PRECONDITION,
                    "it was encrypted with another cluster's key, or its header is damaged");
    return start_cipher(envelope, header, false, err);
}

static bool read_chunk(struct envelope *envelope, chunk_sink *take, void *context,
                       struct error *err)
{
    uint8_t *chunk = envelope->pending.data;
    size_t size = envelope->pending.size - HEAD_SIZE - TAG_SIZE;
    if (!transform(envelope, chunk, size))
        return fail(err, ERR_PRECONDITION,
                    "it is damaged: chunk %" PRIu64 " is not what was stored there",
                    envelope->chunk_count);
    envelope->ended = chunk[LENGTH_SIZE] != 0;
    return take(context, (struct slice){chunk + HEAD_SIZE, size}, envelope->ended, err);
}

/* How large `pending` has to get before more is known. */
static size_t size_wanted(const struct envelope *envelope)
{
    if (!envelope->cipher)
        return ENVELOPE_HEADER_SIZE;
    if (envelope->pending.size < HEAD_SIZE)
        return HEAD_SIZE;
    struct reader head = rd_start(buf_slice(&envelope->pending));
    return HEAD_SIZE + rd_be(&head, LENGTH_SIZE) + TAG_SIZE;
}

bool envelope_open(struct envelope *envelope, struct slice bytes, chunk_sink *take, void *context,
                   struct error *err)
{
    struct buf *pending = &envelope->pending;
    for (struct reader input = rd_start(bytes); input.left;) {
        size_t wanted = size_wanted(envelope);
        if (envelope->ended)
            return fail(err, ERR_PRECONDITION, "it is damaged: it goes on after its end");
        if (wanted > HEAD_SIZE + ENVELOPE_CHUNK_MAX + TAG_SIZE)
            return fail(err, ERR_PRECONDITION, "it is damaged: chunk %" PRIu64 " is too long",
                        envelope->chunk_count + 1);
        struct slice piece = rd_take(&input, MIN_OF(input.left, wanted - pending->size));
        buf_append(pending, piece.data, piece.size);
        if (pending->size < size_wanted(envelope))
            continue;
        if (!(envelope->cipher ? read_chunk(envelope, take, context, err)
                               : read_header(envelope, err)))
            return false;
        buf_clear(pending);
    }
    return true;
}

bool envelope_check_end(const struct envelope *envelope, struct error *err)
{
    return envelope->ended || fail(err, ERR_PRECONDITION, "it is damaged: it is cut short");
}
