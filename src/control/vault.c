#include "control/vault.h"

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"

#include <malloc.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

enum {
    KEY_FORMAT = 1,
    SEAL_FORMAT = 1,
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
};

static void wipe_and_free(void *pointer)
{
    if (pointer)
        explicit_bzero(pointer, malloc_usable_size(pointer));
    free(pointer);
}

static void keyed_digest(struct slice key, struct slice bytes, uint8_t out[VAULT_KEY_SIZE])
{
    if (!HMAC(EVP_sha256(), key.data, (int)key.size, bytes.data, bytes.size, out, NULL))
        abort();
}

static bool make_key_file(int dir, struct error *err)
{
    uint8_t key[VAULT_KEY_SIZE];
    autowipe struct buf text = {0};
    random_fill(key, sizeof(key));
    buf_printf(&text, "{\"format\":%d,\"key\":\"", KEY_FORMAT);
    base64_encode(&text, (struct slice){key, sizeof(key)});
    buf_append_text(&text, "\"}\n");
    explicit_bzero(key, sizeof(key));
    return file_replace(dir, VAULT_KEY_FILE, buf_slice(&text), 0600, err);
}

bool vault_open(const char *folder, struct vault *out, struct error *err)
{
    autoclose int dir = -1;
    json_auto_t *file = NULL;
    json_set_alloc_funcs(malloc, wipe_and_free);
    if (!file_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, &dir, err) ||
        (!file_exists(dir, VAULT_KEY_FILE) && !make_key_file(dir, err)) ||
        !json_read_file(dir, VAULT_KEY_FILE, KEY_FORMAT, &file, err))
        return false;
    const char *text = json_text_at(file, "key");
    autowipe struct buf key = {0};
    if (!text || !base64_decode(&key, text_slice(text)) || key.size != VAULT_KEY_SIZE)
        return fail(err, ERR_INVALID, VAULT_KEY_FILE " is damaged: it holds no key");
    keyed_digest(buf_slice(&key), text_slice("sealing"), out->sealing_key);
    keyed_digest(buf_slice(&key), text_slice("digests"), out->digest_key);
    keyed_digest(buf_slice(&key), text_slice("tokens"), out->token_key);
    return true;
}

void vault_close(struct vault *vault)
{
    explicit_bzero(vault, sizeof(*vault));
}

void vault_digest(const struct vault *vault, struct slice bytes, char out[DIGEST_SIZE])
{
    uint8_t digest[VAULT_KEY_SIZE];
    keyed_digest((struct slice){vault->digest_key, VAULT_KEY_SIZE}, bytes, digest);
    text_hex(out, digest, sizeof(digest));
}

void vault_token(const struct vault *vault, const char *purpose, const char *id,
                 char out[DIGEST_SIZE])
{
    uint8_t digest[VAULT_KEY_SIZE];
    autofree char *subject = must_format("%s\n%s", purpose, id);
    keyed_digest((struct slice){vault->token_key, VAULT_KEY_SIZE}, text_slice(subject), digest);
    text_hex(out, digest, sizeof(digest));
}

static void cipher_drop(EVP_CIPHER_CTX **cipher)
{
    EVP_CIPHER_CTX_free(*cipher);
}

#define autocipher __attribute__((cleanup(cipher_drop)))

/* Runs `input` through the cipher into `output`, and binds it to the record. */
static bool transform(EVP_CIPHER_CTX *cipher, const struct stored_secret *secret,
                      struct slice input, uint8_t *output)
{
    autobuf struct buf binding = {0};
    buf_printf(&binding, "%s\n%s\n%s\n", secret->org_id, secret->id, secret->name);
    json_append(&binding, secret->hosts);
    int size = 0;
    return EVP_CipherUpdate(cipher, NULL, &size, binding.data, (int)binding.size) == 1 &&
           EVP_CipherUpdate(cipher, output, &size, input.data, (int)input.size) == 1 &&
           EVP_CipherFinal_ex(cipher, output + size, &size) == 1;
}

/* The box is a random nonce, the tag, and the encrypted value. */
bool vault_seal(const struct vault *vault, struct stored_secret *secret, struct slice value,
                struct error *err)
{
    size_t size = NONCE_SIZE + TAG_SIZE + value.size;
    autofree uint8_t *box = must_alloc(size);
    random_fill(box, NONCE_SIZE);
    autocipher EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!cipher ||
        EVP_EncryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, vault->sealing_key, box) != 1 ||
        !transform(cipher, secret, value, box + NONCE_SIZE + TAG_SIZE) ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, box + NONCE_SIZE) != 1)
        return fail(err, ERR_SYSTEM, "encrypt the secret: OpenSSL failed");
    autobuf struct buf text = {0};
    base64_encode(&text, (struct slice){box, size});
    json_decref(secret->sealed);
    secret->sealed = json_pack("{si ss}", "format", SEAL_FORMAT, "box", buf_text(&text));
    return true;
}

static bool open_box(const struct vault *vault, const struct stored_secret *secret, struct buf *out)
{
    const char *text = json_text_at(secret->sealed, "box");
    autobuf struct buf box = {0};
    if (!text || !base64_decode(&box, text_slice(text)) || box.size <= NONCE_SIZE + TAG_SIZE)
        return false;
    struct slice encrypted = {box.data + NONCE_SIZE + TAG_SIZE, box.size - NONCE_SIZE - TAG_SIZE};
    autocipher EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    if (!cipher ||
        EVP_DecryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, vault->sealing_key, box.data) != 1 ||
        EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, box.data + NONCE_SIZE) != 1 ||
        !transform(cipher, secret, encrypted, buf_reserve(out, encrypted.size)))
        return false;
    buf_commit(out, encrypted.size);
    return true;
}

bool vault_unseal(const struct vault *vault, const struct stored_secret *secret, json_t **out,
                  struct error *err)
{
    const char *label = secret->name[0] ? secret->name : secret->id;
    autowipe struct buf value = {0};
    if (json_integer_value(json_object_get(secret->sealed, "format")) > SEAL_FORMAT)
        return fail(err, ERR_PRECONDITION, "the secret %s needs a newer Airlock", label);
    if (!open_box(vault, secret, &value))
        return fail(err, ERR_PRECONDITION,
                    "the secret %s cannot be decrypted: restore the server's " VAULT_KEY_FILE
                    ", or set the secret again",
                    label);
    *out = json_stringn_nocheck(buf_text(&value), value.size);
    return true;
}
