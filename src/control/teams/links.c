/*
 * Login links. Their tokens have no rights of their own: each request looks the maker up. A
 * read-only key can make any number, so their entries go where they push no login out of the log.
 */
#include "base/clock.h"
#include "base/text.h"
#include "control/teams/internal.h"

enum {
    PASSES_MAX = 20, /* of one token: so many codes, and so many logins. One more ends the oldest */
    WRONG_CODES_PER_MINUTE = 60,
};

static bool commit_pass(struct transaction *tx, struct deed *deed, const struct pass *pass,
                        struct error *err)
{
    deed_add_target(deed, pass->id);
    return store_add_pass(tx, pass, PASSES_MAX - 1, err) &&
           deed_commit(tx, deed, deed->who.org.id, SHELF_REQUESTS, err);
}

bool control_make_login_link(struct control *control, struct deed *deed, struct pass *out,
                             char code[TOKEN_SIZE], struct error *err)
{
    const struct principal *who = &deed->who;
    if (who->pass.traded)
        return fail(err, ERR_DENIED, "a login that came from a link cannot make another link");
    if (who->federated)
        return fail(err, ERR_DENIED, "a link would stand for the trusted key, not for the user");
    *out = (struct pass){.expires_at = clock_wall_ms() + LINK_CODE_LASTS_MS};
    token_new(code, out->hash, "", MANAGEMENT_TOKEN_BYTES);
    id_new(out->id, PASS_ID_PREFIX);
    text_copy(out->maker_hash, DIGEST_SIZE, who->token.hash);
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, who->org.id, &tx, err) &&
           commit_pass(&tx, deed, out, err);
}

static bool trade(struct control *control, struct deed *deed, char token[TOKEN_SIZE],
                  struct error *err)
{
    struct pass *pass = &deed->who.pass;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, deed->who.org.id, &tx, err) ||
        !store_delete_pass(&tx, pass->hash, err))
        return false;
    token_new(token, pass->hash, MANAGEMENT_TOKEN_PREFIX, MANAGEMENT_TOKEN_BYTES);
    pass->traded = true;
    pass->expires_at = clock_wall_ms() + LINK_LOGIN_LASTS_MS;
    return commit_pass(&tx, deed, pass, err);
}

bool control_use_login_link(struct control *control, struct deed *deed, const char *code,
                            char token[TOKEN_SIZE], struct refusal *why)
{
    static const struct rate rate = {60 * NS_PER_SECOND / WRONG_CODES_PER_MINUTE,
                                     WRONG_CODES_PER_MINUTE};
    struct error *err = &why->error;
    struct buckets *guesses = &control->teams->guesses;
    autofree char *guesser = must_format("codes from %s", deed->entry.address);
    if (!buckets_take(guesses, guesser, rate, clock_steady_ms()))
        return fail(err, ERR_LIMIT, "too many wrong login links; wait a moment");
    const bool right =
        identify_code(control, code, &deed->who, err) && trade(control, deed, token, err);
    if (!right && (err->kind == ERR_NOT_FOUND || err->kind == ERR_DENIED))
        return refuse(why, ERR_DENIED, REASON_BAD_LOGIN,
                      "the login link has been used, has expired or is wrong");
    buckets_give_back(guesses, guesser, rate);
    return right;
}

bool end_link_login(struct control *control, struct deed *deed, struct error *err)
{
    const struct principal *who = &deed->who;
    deed_add_target(deed, who->pass.id);
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, who->org.id, &tx, err) &&
           store_delete_pass(&tx, who->pass.hash, err) &&
           deed_commit(&tx, deed, who->org.id, SHELF_REQUESTS, err);
}
