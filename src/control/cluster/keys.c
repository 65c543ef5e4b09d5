/* The record is {format, salt, box}. The box holds JSON, under a key from the token and the salt.
 */
#include "control/cluster/keys.h"

#include "base/base64.h"
#include "base/bom.h"
#include "base/text.h"
#include "control/box.h"
#include "store/cluster_keys.h"

#include <openssl/evp.h>

#define JOIN_TOKEN_PREFIX "airlock_join_"
#define WHITE_SPACE " \t\r\n\v\f"
#define BINDING "the keys of an Airlock cluster"

enum {
    KEYS_FORMAT = 1,
    JOIN_TOKEN_BYTES = 32,
    JOIN_TOKEN_MIN = 32,
    JOIN_TOKEN_MAX = 4096,
    SALT_SIZE = 16,
    /* A token need not be one of ours, so a guess should cost something. Part of the format. */
    STRETCH_ROUNDS = 100 * 1000,
};

_Static_assert(sizeof(JOIN_TOKEN_PREFIX) + (size_t)2 * JOIN_TOKEN_BYTES <= JOIN_TOKEN_SIZE,
               "a new token fits");
_Static_assert((int)BUCKET_KEY_SIZE == VAULT_KEY_SIZE, "both keys are stored alike");

void join_token_new(char out[JOIN_TOKEN_SIZE])
{
    uint8_t secret[JOIN_TOKEN_BYTES];
    random_fill(secret, sizeof(secret));
    text_copy(out, JOIN_TOKEN_SIZE, JOIN_TOKEN_PREFIX);
    text_hex(out + strlen(out), secret, sizeof(secret));
    explicit_bzero(secret, sizeof(secret));
}

static bool trim_token(const char *text, struct slice *out, struct error *err)
{
    text += bom_size(text_slice(text));
    *out = text_slice(text + strspn(text, WHITE_SPACE));
    while (out->size && strchr(WHITE_SPACE, out->data[out->size - 1]))
        out->size--;
    return (out->size >= JOIN_TOKEN_MIN && out->size <= JOIN_TOKEN_MAX) ||
           fail(err, ERR_INVALID,
                "a join token has %d to %d characters, and this one has %zu: `airlock cluster "
                "token` makes one",
                JOIN_TOKEN_MIN, JOIN_TOKEN_MAX, out->size);
}

static const uint8_t *stretch(struct buf *key, struct slice token, const char *salt)
{
    if (PKCS5_PBKDF2_HMAC((const char *)token.data, (int)token.size, (const uint8_t *)salt,
                          (int)strlen(salt), STRETCH_ROUNDS, EVP_sha256(), BOX_KEY_SIZE,
                          buf_reserve(key, BOX_KEY_SIZE)) != 1)
        abort();
    buf_commit(key, BOX_KEY_SIZE);
    return key->data;
}

static json_t *key_to_json(const uint8_t key[VAULT_KEY_SIZE])
{
    autowipe struct buf text = {0};
    base64_encode(&text, (struct slice){key, VAULT_KEY_SIZE});
    return json_string(buf_text(&text));
}

static bool key_from_json(const char *text, uint8_t out[VAULT_KEY_SIZE])
{
    autowipe struct buf key = {0};
    if (!text || !base64_decode(&key, text_slice(text)) || key.size != VAULT_KEY_SIZE)
        return false;
    memcpy(out, key.data, VAULT_KEY_SIZE);
    return true;
}

static json_t *identity_to_json(const struct identity *identity)
{
    return json_pack("{ss ss}", "certificate", identity->certificate, "key", identity->key);
}

static bool identity_from_json(const json_t *value, struct identity *out)
{
    const char *certificate = json_text_at(value, "certificate"), *key = json_text_at(value, "key");
    if (!certificate || !key)
        return false;
    *out = (struct identity){must_strdup(certificate), must_strdup(key)};
    return true;
}

static bool seal(const json_t *keys, struct slice token, json_t **out, struct error *err)
{
    uint8_t random[SALT_SIZE];
    char salt[2 * SALT_SIZE + 1];
    random_fill(random, sizeof(random));
    text_hex(salt, random, sizeof(random));
    autowipe struct buf key = {0};
    autowipe struct buf text = {0};
    autobuf struct buf box = {0};
    json_append_secret(&text, keys);
    if (!box_seal(stretch(&key, token, salt), text_slice(BINDING), buf_slice(&text), &box))
        return fail(err, ERR_SYSTEM, "seal the cluster's keys: OpenSSL failed");
    *out = json_pack("{si ss ss}", "format", KEYS_FORMAT, "salt", salt, "box", buf_text(&box));
    return true;
}

static bool unseal(const json_t *sealed, struct slice token, json_t **out, struct error *err)
{
    const char *salt = json_text_at(sealed, "salt"), *box = json_text_at(sealed, "box");
    if (json_integer_value(json_object_get(sealed, "format")) > KEYS_FORMAT)
        return fail(err, ERR_PRECONDITION, "the cluster's keys need a newer Airlock");
    if (!salt || !box)
        return fail(err, ERR_PRECONDITION, "the record of the cluster's keys is damaged");
    autowipe struct buf key = {0};
    autowipe struct buf text = {0};
    if (!box_open(stretch(&key, token, salt), text_slice(BINDING), box, &text))
        return fail(err, ERR_DENIED, "the join token is not that of the cluster in this database");
    return json_parse(buf_slice(&text), out, err);
}

static bool read_sealed(struct store *store, json_t **sealed, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(store, ACCESS_READ, &tx, err) && store_get_cluster_keys(&tx, sealed, err);
}

/* `inherited` is NULL, or has the vault's key and the guests' root. */
static bool make_sealed(const struct cluster_keys *inherited, struct slice token, json_t **out,
                        struct error *err)
{
    autokeys struct cluster_keys made = {0};
    const struct cluster_keys *kept = inherited ? inherited : &made;
    random_fill(made.vault, sizeof(made.vault));
    random_fill(made.bucket, sizeof(made.bucket));
    if (!authority_make_root("Airlock cluster", &made.peer_root, err) ||
        (!inherited && !authority_make_root("Airlock root", &made.guest_root, err)))
        return false;
    json_auto_t *keys =
        json_pack("{so so so so}", "vault", key_to_json(kept->vault), "bucket",
                  key_to_json(made.bucket), "guest_root", identity_to_json(&kept->guest_root),
                  "peer_root", identity_to_json(&made.peer_root));
    return seal(keys, token, out, err);
}

/* Members may start together: the keys of the first to commit replace `*sealed`. */
static bool offer_sealed(struct store *store, json_t **sealed, struct error *err)
{
    autorollback struct transaction tx = {0};
    if (!store_begin(store, ACCESS_PROMISE, &tx, err))
        return false;
    return store_get_cluster_keys(&tx, sealed, err) ||
           (err->kind == ERR_NOT_FOUND && store_put_cluster_keys(&tx, *sealed, err) &&
            store_commit(&tx, err) && store_sync(store, err));
}

static bool inherit(int dir, struct cluster_keys *out, struct error *err)
{
    if (!file_exists(dir, AUTHORITY_FILE))
        return fail(err, ERR_NOT_FOUND, "the machine's data folder has no " AUTHORITY_FILE);
    return vault_read_key(dir, out->vault, err) && authority_open(dir, &out->guest_root, err);
}

bool cluster_keys_open(struct store *store, const char *join_token, int inherit_from,
                       struct cluster_keys *out, struct error *err)
{
    vault_wipe_freed_json();
    struct slice token;
    autokeys struct cluster_keys machine = {0};
    const struct cluster_keys *inherited = inherit_from >= 0 ? &machine : NULL;
    json_auto_t *sealed = NULL;
    json_auto_t *keys = NULL;
    if (!trim_token(join_token, &token, err) ||
        (inherited && !inherit(inherit_from, &machine, err)))
        return false;
    if (!read_sealed(store, &sealed, err) &&
        (err->kind != ERR_NOT_FOUND || !make_sealed(inherited, token, &sealed, err) ||
         !offer_sealed(store, &sealed, err)))
        return false;
    if (!unseal(sealed, token, &keys, err))
        return false;
    if (!key_from_json(json_text_at(keys, "vault"), out->vault) ||
        !key_from_json(json_text_at(keys, "bucket"), out->bucket) ||
        !identity_from_json(json_object_get(keys, "guest_root"), &out->guest_root) ||
        !identity_from_json(json_object_get(keys, "peer_root"), &out->peer_root))
        return fail(err, ERR_PRECONDITION, "the record of the cluster's keys lacks one");
    if (inherited && (memcmp(out->vault, machine.vault, VAULT_KEY_SIZE) != 0 ||
                      !text_equal(out->guest_root.certificate, machine.guest_root.certificate)))
        return fail(err, ERR_CONFLICT,
                    "this database holds a cluster with other keys than the machine's: use one "
                    "that no member has started on");
    return true;
}

bool cluster_keys_reseal(struct store *store, const char *join_token, const char *new_token,
                         struct error *err)
{
    vault_wipe_freed_json();
    struct slice token, next_token;
    json_auto_t *sealed = NULL;
    json_auto_t *keys = NULL;
    json_auto_t *resealed = NULL;
    json_auto_t *current = NULL;
    autorollback struct transaction tx = {0};
    /* Stretching is slow, so it stays outside the transaction. */
    if (!trim_token(join_token, &token, err) || !trim_token(new_token, &next_token, err) ||
        !read_sealed(store, &sealed, err) || !unseal(sealed, token, &keys, err) ||
        !seal(keys, next_token, &resealed, err) || !store_begin(store, ACCESS_PROMISE, &tx, err) ||
        !store_get_cluster_keys(&tx, &current, err))
        return false;
    if (!json_equal(current, sealed))
        return fail(err, ERR_CONFLICT, "someone else has just changed the join token");
    return store_put_cluster_keys(&tx, resealed, err) && store_commit(&tx, err) &&
           store_sync(store, err);
}

void cluster_keys_free(struct cluster_keys *keys)
{
    identity_free(&keys->guest_root);
    identity_free(&keys->peer_root);
    explicit_bzero(keys, sizeof(*keys));
}
