/*
 * Tokens are long and random, so a plain SHA-256 is enough to store, and the time that a look-up
 * by hash takes tells nothing about any of them.
 */
#include "base/clock.h"
#include "base/text.h"
#include "control/teams/internal.h"

enum {
    TOKEN_MAX_BYTES = 32,
    USE_NOTED_EVERY_MS = 60 * 1000,
};

void token_new(char token[TOKEN_SIZE], char hash[DIGEST_SIZE], const char *prefix, size_t bytes)
{
    uint8_t secret[TOKEN_MAX_BYTES];
    random_fill(secret, sizeof(secret));
    text_copy(token, TOKEN_SIZE, prefix);
    text_hex(token + strlen(prefix), secret, MIN_OF(bytes, sizeof(secret)));
    digest_bytes(hash, text_slice(token));
}

void token_issue(struct token *token, const char *id_prefix, char text[TOKEN_SIZE])
{
    token_new(text, token->hash, MANAGEMENT_TOKEN_PREFIX, MANAGEMENT_TOKEN_BYTES);
    text_copy(token->hint, TOKEN_HINT_SIZE, text + strlen(text) - (TOKEN_HINT_SIZE - 1));
    id_new(token->id, id_prefix);
    token->created_at = clock_wall_ms();
}

static bool issue_owner_token(struct control *control, char token[TOKEN_SIZE], struct error *err)
{
    char hash[DIGEST_SIZE];
    token_new(token, hash, MANAGEMENT_TOKEN_PREFIX, MANAGEMENT_TOKEN_BYTES);
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_PROMISE, &tx, err) &&
           store_put_token(&tx, control->default_org_id, hash, err) && store_commit(&tx, err) &&
           store_sync(control->store, err);
}

static bool was_ended(struct control *control, const char *token)
{
    struct caller caller;
    struct error err;
    return !control_authenticate(control, token, &caller, &err) && err.kind == ERR_DENIED;
}

bool control_owner_token(struct control *control, char out[TOKEN_SIZE], struct error *err)
{
    HOLD(&control->owner_token_mutex);
    char *token = control->owner_token;
    if ((!token[0] || was_ended(control, token)) && !issue_owner_token(control, token, err)) {
        token[0] = '\0';
        return false;
    }
    text_copy(out, TOKEN_SIZE, token);
    return true;
}

static bool load_token(struct transaction *tx, const char *hash, bool is_code,
                       struct principal *out, struct error *err)
{
    if (!is_code && store_find_token(tx, hash, &out->token, &out->org, err))
        return true;
    return (is_code || err->kind == ERR_NOT_FOUND) &&
           store_find_pass(tx, hash, !is_code, &out->pass, err) &&
           store_find_token(tx, out->pass.maker_hash, &out->token, &out->org, err);
}

static bool load_principal(struct control *control, const char *hash, bool is_code,
                           struct principal *out, struct error *err)
{
    const struct token *token = &out->token;
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           load_token(&tx, hash, is_code, out, err) &&
           (!token->user_id[0] ||
            store_get_user(&tx, token->org_id, token->user_id, &out->user, err));
}

static void settle_caller(struct principal *who)
{
    const enum role own = role_named(who->token.role), users = role_named(who->user.role);
    text_copy(who->caller.org_id, ID_SIZE, who->org.id);
    if (who->token.kind == TOKEN_LOGIN)
        who->caller.role = users;
    else
        who->caller.role = who->user.id[0] ? MIN_OF(own, users) : own;
}

/* A store that cannot be written, on a full disk say, locks nobody out. */
static void note_use(struct control *control, const struct token *key, int64_t now)
{
    struct error ignored;
    autorollback struct transaction tx = {0};
    IGNORE(store_begin_for(control->store, ACCESS_NOTE, key->org_id, &tx, &ignored) &&
           store_note_token_use(&tx, key->hash, now, &ignored) && store_commit(&tx, &ignored));
}

int64_t principal_expiry(const struct principal *who)
{
    const int64_t own = who->pass.expires_at, makers = who->token.expires_at;
    return own && makers ? MIN_OF(own, makers) : MAX_OF(own, makers);
}

/* Nothing is cached, so that a revocation holds on every replica from its commit on. */
static bool identify(struct control *control, const char *secret, bool is_code,
                     struct principal *out, struct error *err)
{
    char hash[DIGEST_SIZE];
    digest_bytes(hash, text_slice(secret));
    struct principal who = {0};
    if (!load_principal(control, hash, is_code, &who, err))
        return false;
    const int64_t now = clock_wall_ms(), expiry = principal_expiry(&who);
    if (who.token.revoked_at)
        return fail(err, ERR_DENIED, "the token has been revoked");
    if (expiry && expiry <= now)
        return fail(err, ERR_DENIED, "the token has expired");
    if (who.token.kind == TOKEN_KEY && now - who.token.used_at >= USE_NOTED_EVERY_MS)
        note_use(control, &who.token, now);
    settle_caller(&who);
    *out = who;
    return true;
}

bool identify_code(struct control *control, const char *code, struct principal *out,
                   struct error *err)
{
    return identify(control, code, true, out, err);
}

bool control_identify(struct control *control, const char *token, struct principal *out,
                      struct error *err)
{
    if (text_starts(token, ATTACH_TOKEN_PREFIX))
        return fail(err, ERR_DENIED, "an attach token works only on the data plane");
    return identify(control, token, false, out, err) ||
           (err->kind == ERR_NOT_FOUND &&
            fail(err, ERR_DENIED, "the token is not valid; `airlock env` prints one that is"));
}

bool control_authenticate(struct control *control, const char *token, struct caller *out,
                          struct error *err)
{
    struct principal who;
    if (!control_identify(control, token, &who, err))
        return false;
    *out = who.caller;
    return true;
}

bool control_act_for(struct control *control, struct principal *who, const char *org_reference,
                     const char *user_reference, struct error *err)
{
    if (!who->token.trusted || who->pass.traded)
        return fail(err, ERR_DENIED, "only a trusted key may act for a user");
    char org_name[ORG_NAME_MAX + 1], user_name[EMAIL_MAX + 1];
    name_fold(org_reference, org_name, sizeof(org_name));
    name_fold(user_reference, user_name, sizeof(user_name));
    struct principal acted = {.token = who->token, .federated = true};
    autorollback struct transaction tx = {0};
    bool found = store_begin(control->store, ACCESS_READ, &tx, err) &&
                 store_get_org(&tx, org_name, &acted.org, err) &&
                 store_get_user(&tx, acted.org.id, user_name, &acted.user, err);
    if (!found && err->kind != ERR_NOT_FOUND)
        return false;
    if (!found || !(text_equal(who->org.id, acted.org.id) ||
                    text_equal(who->org.id, control->default_org_id)))
        return fail(err, ERR_DENIED, "this key can act for no such user in that organisation");
    settle_caller(&acted);
    *who = acted;
    return true;
}
