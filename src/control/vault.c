#include "control/vault.h"

#include "base/base64.h"
#include "base/file.h"
#include "base/text.h"
#include "control/box.h"

#include <malloc.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

enum {
    KEY_FORMAT = 1,
    SEAL_FORMAT = 1,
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

void vault_wipe_freed_json(void)
{
    json_set_alloc_funcs(malloc, wipe_and_free);
}

bool vault_read_key(int dir, uint8_t out[VAULT_KEY_SIZE], struct error *err)
{
    json_auto_t *file = NULL;
    if (!json_read_file(dir, VAULT_KEY_FILE, KEY_FORMAT, &file, err))
        return false;
    const char *text = json_text_at(file, "key");
    autowipe struct buf key = {0};
    if (!text || !base64_decode(&key, text_slice(text)) || key.size != VAULT_KEY_SIZE)
        return fail(err, ERR_INVALID, VAULT_KEY_FILE " is damaged: it holds no key");
    memcpy(out, key.data, VAULT_KEY_SIZE);
    return true;
}

void vault_derive(const uint8_t key[VAULT_KEY_SIZE], struct vault *out)
{
    struct slice master = {key, VAULT_KEY_SIZE};
    keyed_digest(master, text_slice("sealing"), out->sealing_key);
    keyed_digest(master, text_slice("digests"), out->digest_key);
    keyed_digest(master, text_slice("tokens"), out->token_key);
}

bool vault_open(const char *folder, struct vault *out, struct error *err)
{
    autoclose int dir = -1;
    uint8_t key[VAULT_KEY_SIZE];
    vault_wipe_freed_json();
    if (!file_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, &dir, err) ||
        (!file_exists(dir, VAULT_KEY_FILE) && !make_key_file(dir, err)) ||
        !vault_read_key(dir, key, err))
        return false;
    vault_derive(key, out);
    explicit_bzero(key, sizeof(key));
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

/* What ties a box to its record. */
static struct slice binding_of(struct buf *binding, const struct stored_secret *secret)
{
    buf_printf(binding, "%s\n%s\n%s\n", secret->org_id, secret->id, secret->name);
    json_append(binding, secret->hosts);
    return buf_slice(binding);
}

bool vault_seal(const struct vault *vault, struct stored_secret *secret, struct slice value,
                struct error *err)
{
    autobuf struct buf binding = {0};
    autobuf struct buf box = {0};
    if (!box_seal(vault->sealing_key, binding_of(&binding, secret), value, &box))
        return fail(err, ERR_SYSTEM, "encrypt the secret: OpenSSL failed");
    json_decref(secret->sealed);
    secret->sealed = json_pack("{si ss}", "format", SEAL_FORMAT, "box", buf_text(&box));
    return true;
}

bool vault_unseal(const struct vault *vault, const struct stored_secret *secret, json_t **out,
                  struct error *err)
{
    const char *label = secret->name[0] ? secret->name : secret->id;
    autobuf struct buf binding = {0};
    autowipe struct buf value = {0};
    if (json_integer_value(json_object_get(secret->sealed, "format")) > SEAL_FORMAT)
        return fail(err, ERR_PRECONDITION, "the secret %s needs a newer Airlock", label);
    if (!box_open(vault->sealing_key, binding_of(&binding, secret),
                  json_text_at(secret->sealed, "box"), &value))
        return fail(err, ERR_PRECONDITION,
                    "the secret %s cannot be decrypted: restore the server's " VAULT_KEY_FILE
                    ", or set the secret again",
                    label);
    *out = json_stringn_nocheck(buf_text(&value), value.size);
    return true;
}
