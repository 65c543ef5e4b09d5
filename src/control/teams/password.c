/* A hash is "scrypt1$SALT$KEY", in hex. Other costs would get another number. */
#include "control/teams/password.h"

#include "base/text.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sys/eventfd.h>

#define SCHEME "scrypt1$"

enum {
    SCRYPT_N = 1 << 15,
    SCRYPT_R = 8,
    SCRYPT_P = 3,
    SCRYPT_MEMORY_MAX = 64 * MIB,
    SALT_BYTES = 16,
    SALT_SIZE = 2 * SALT_BYTES + 1,
    KEY_BYTES = 32,
    HASHERS_AT_ONCE = 2,
    HASHERS_WAITING_MAX = 32,
    TURN_WAIT_MS = 30 * 1000,
};

bool hashers_open(struct hashers *out, struct error *err)
{
    out->turns = eventfd(HASHERS_AT_ONCE, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    return out->turns >= 0 || fail_errno(err, "make a semaphore");
}

static bool take_turn(const struct hashers *hashers, struct wait wait, struct error *err)
{
    eventfd_t one = 0;
    while (eventfd_read(hashers->turns, &one) < 0)
        if (!wait_fd(hashers->turns, POLLIN, wait, err))
            return fail_wrap(err, "wait to check a password");
    return true;
}

static bool derive_in_turn(const struct hashers *hashers, const char *password, const char *salt,
                           char out[PASSWORD_HASH_SIZE], struct wait wait, struct error *err)
{
    uint8_t key[KEY_BYTES];
    char digits[2 * KEY_BYTES + 1];
    if (!take_turn(hashers, wait_within(wait, TURN_WAIT_MS), err))
        return false;
    bool derived =
        EVP_PBE_scrypt(password, strlen(password), (const uint8_t *)salt, strlen(salt), SCRYPT_N,
                       SCRYPT_R, SCRYPT_P, SCRYPT_MEMORY_MAX, key, sizeof(key)) == 1;
    eventfd_write(hashers->turns, 1);
    if (!derived)
        return fail(err, ERR_SYSTEM, "OpenSSL could not hash a password with scrypt");
    text_hex(digits, key, sizeof(key));
    text_format(out, PASSWORD_HASH_SIZE, SCHEME "%s$%s", salt, digits);
    return true;
}

static bool derive(struct hashers *hashers, const char *password, const char *salt,
                   char out[PASSWORD_HASH_SIZE], struct wait wait, struct error *err)
{
    bool ok = ++hashers->callers <= HASHERS_AT_ONCE + HASHERS_WAITING_MAX
                  ? derive_in_turn(hashers, password, salt, out, wait, err)
                  : fail(err, ERR_CAPACITY, "too many passwords wait to be checked; try again");
    hashers->callers--;
    return ok;
}

bool password_hash(struct hashers *hashers, const char *password, char out[PASSWORD_HASH_SIZE],
                   struct wait wait, struct error *err)
{
    uint8_t noise[SALT_BYTES];
    char salt[SALT_SIZE];
    random_fill(noise, sizeof(noise));
    text_hex(salt, noise, sizeof(noise));
    return derive(hashers, password, salt, out, wait, err);
}

bool password_verify(struct hashers *hashers, const char *password, const char *hash, bool *matches,
                     struct wait wait, struct error *err)
{
    char salt[SALT_SIZE], derived[PASSWORD_HASH_SIZE];
    text_copy(salt, sizeof(salt), text_starts(hash, SCHEME) ? hash + strlen(SCHEME) : "nobody");
    if (!derive(hashers, password, salt, derived, wait, err))
        return false;
    *matches = strlen(derived) == strlen(hash) && CRYPTO_memcmp(derived, hash, strlen(hash)) == 0;
    return true;
}
