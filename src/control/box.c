#include "control/box.h"

#include "base/base64.h"
#include "base/id.h"
#include "base/text.h"

#include <openssl/evp.h>

enum {
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
};

static void cipher_drop(EVP_CIPHER_CTX **cipher)
{
    EVP_CIPHER_CTX_free(*cipher);
}

#define autocipher __attribute__((cleanup(cipher_drop)))

static bool transform(EVP_CIPHER_CTX *cipher, struct slice binding, struct slice input,
                      uint8_t *output)
{
    int size = 0;
    return EVP_CipherUpdate(cipher, NULL, &size, binding.data, (int)binding.size) == 1 &&
           EVP_CipherUpdate(cipher, output, &size, input.data, (int)input.size) == 1 &&
           EVP_CipherFinal_ex(cipher, output + size, &size) == 1;
}

bool box_seal(const uint8_t key[BOX_KEY_SIZE], struct slice binding, struct slice value,
              struct buf *out)
{
    size_t size = NONCE_SIZE + TAG_SIZE + value.size;
    autofree uint8_t *box = must_alloc(size);
    random_fill(box, NONCE_SIZE);
    autocipher EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!cipher || EVP_EncryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, box) != 1 ||
        !transform(cipher, binding, value, box + NONCE_SIZE + TAG_SIZE) ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, box + NONCE_SIZE) != 1)
        return false;
    base64_encode(out, (struct slice){box, size});
    return true;
}

bool box_open(const uint8_t key[BOX_KEY_SIZE], struct slice binding, const char *box,
              struct buf *out)
{
    autobuf struct buf raw = {0};
    if (!box || !base64_decode(&raw, text_slice(box)) || raw.size <= NONCE_SIZE + TAG_SIZE)
        return false;
    struct slice encrypted = {raw.data + NONCE_SIZE + TAG_SIZE, raw.size - NONCE_SIZE - TAG_SIZE};
    autocipher EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!cipher || EVP_DecryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, raw.data) != 1 ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, raw.data + NONCE_SIZE) != 1 ||
        !transform(cipher, binding, encrypted, buf_reserve(out, encrypted.size)))
        return false;
    buf_commit(out, encrypted.size);
    return true;
}
