/*
 * Tokens are long and random, so a plain SHA-256 is enough to store, and the time that a look-up
 * by hash takes tells nothing about any of them.
 */
#include "base/text.h"
#include "control/internal.h"

enum {
    MANAGEMENT_TOKEN_BYTES = 20,
    TOKEN_MAX_BYTES = 32,
};

void token_new(char token[TOKEN_SIZE], char hash[DIGEST_SIZE], const char *prefix, size_t bytes)
{
    uint8_t secret[TOKEN_MAX_BYTES];
    random_fill(secret, sizeof(secret));
    text_copy(token, TOKEN_SIZE, prefix);
    text_hex(token + strlen(prefix), secret, MIN_OF(bytes, sizeof(secret)));
    digest_bytes(hash, text_slice(token));
}

static bool issue_token(struct control *control, char token[TOKEN_SIZE], struct error *err)
{
    char hash[DIGEST_SIZE];
    token_new(token, hash, MANAGEMENT_TOKEN_PREFIX, MANAGEMENT_TOKEN_BYTES);
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_PROMISE, &tx, err) &&
           store_put_token(&tx, control->default_org_id, hash, err) && store_commit(&tx, err) &&
           store_sync(control->store, err);
}

bool control_owner_token(struct control *control, char out[TOKEN_SIZE], struct error *err)
{
    HOLD(&control->owner_token_mutex);
    if (!control->owner_token[0] && !issue_token(control, control->owner_token, err)) {
        control->owner_token[0] = '\0';
        return false;
    }
    text_copy(out, TOKEN_SIZE, control->owner_token);
    return true;
}

bool control_authenticate(struct control *control, const char *token, struct caller *out,
                          struct error *err)
{
    if (text_starts(token, ATTACH_TOKEN_PREFIX))
        return fail(err, ERR_DENIED, "an attach token works only on the data plane");
    char hash[DIGEST_SIZE];
    digest_bytes(hash, text_slice(token));
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_READ, &tx, err))
        return false;
    if (store_get_token(&tx, hash, out->org_id, err))
        return true;
    return err->kind == ERR_NOT_FOUND &&
           fail(err, ERR_DENIED, "the token is not valid; `airlock env` prints one that is");
}
