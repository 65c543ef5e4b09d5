/* Logging in and out. Neither the answer nor its time tells whether a user exists. */
#include "base/clock.h"
#include "base/text.h"
#include "control/teams/internal.h"

#define BAD_LOGIN "the e-mail address or the password is wrong"

enum {
    LOGINS_MAX = 100, /* of a user at once; one more ends the oldest */
    GUESS_NAME_SIZE = CLIENT_ADDRESS_SIZE + EMAIL_MAX + 2,
};

/* One client runs out well before the user does, and so cannot lock the user out. */
static const struct guess_limit {
    bool by_client, by_user;
    struct rate rate;
} guess_limits[] = {
    {true, true, {GUESS_RETURNS_SECONDS * NS_PER_SECOND, 10}},
    {true, false, {NS_PER_SECOND, 60}},
    {false, true, {2 * NS_PER_SECOND, 30}},
};

bool check_guess(struct control *control, const struct deed *deed, const struct user *user,
                 const char *password, struct wait wait, struct refusal *why)
{
    struct teams *teams = control->teams;
    char names[COUNT_OF(guess_limits)][GUESS_NAME_SIZE];
    size_t taken = 0;
    for (; taken < COUNT_OF(guess_limits); taken++) {
        const struct guess_limit *limit = &guess_limits[taken];
        text_format(names[taken], GUESS_NAME_SIZE, "%s %s",
                    limit->by_client ? deed->entry.address : "", limit->by_user ? user->email : "");
        if (!buckets_take(&teams->guesses, names[taken], limit->rate, clock_steady_ms()))
            break;
    }
    bool right = false;
    bool checked = taken == COUNT_OF(guess_limits)
                       ? password_verify(&teams->hashers, password, user->password_hash, &right,
                                         wait, &why->error)
                       : fail(&why->error, ERR_LIMIT, "too many wrong passwords; wait a moment");
    if (checked && !right)
        return refuse(why, ERR_DENIED, REASON_BAD_LOGIN, BAD_LOGIN);
    while (taken--)
        buckets_give_back(&teams->guesses, names[taken], guess_limits[taken].rate);
    return right;
}

/* Of a user who does not exist, only the address is set. */
static bool find_user(struct control *control, const char *email, struct user *out,
                      struct error *err)
{
    char folded[EMAIL_MAX + 1];
    struct refusal malformed = {0};
    if (!email_parse(email, folded, &malformed))
        text_copy(folded, sizeof(folded), "@");
    text_copy(out->email, sizeof(out->email), folded);
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           (store_get_user(&tx, "", folded, out, err) || err->kind == ERR_NOT_FOUND);
}

static bool open_login(struct control *control, struct deed *deed, char token[TOKEN_SIZE],
                       struct refusal *why)
{
    struct error *err = &why->error;
    struct principal *who = &deed->who;
    struct user current = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, who->user.org_id, &tx, err) ||
        (!store_get_user(&tx, who->user.org_id, who->user.id, &current, err) &&
         err->kind != ERR_NOT_FOUND))
        return false;
    /* It may have been changed, or its user removed, while it was being checked. */
    if (!text_equal(current.password_hash, who->user.password_hash))
        return refuse(why, ERR_DENIED, REASON_BAD_LOGIN, BAD_LOGIN);
    who->user = current;
    token_issue(&who->token, LOGIN_ID_PREFIX, token);
    text_copy(who->token.org_id, ID_SIZE, current.org_id);
    text_copy(who->token.user_id, ID_SIZE, current.id);
    who->token.expires_at = who->token.created_at + LOGIN_LASTS_MS;
    return store_get_org(&tx, current.org_id, &who->org, err) &&
           store_end_logins(&tx, &current, LOGINS_MAX - 1, err) &&
           store_add_token(&tx, &who->token, err) &&
           deed_commit(&tx, deed, current.org_id, SHELF_LOGINS, err);
}

bool control_log_in(struct control *control, struct deed *deed, const struct user_request *request,
                    char token[TOKEN_SIZE], struct refusal *why)
{
    struct user *user = &deed->who.user;
    deed->who = (struct principal){.token.kind = TOKEN_LOGIN};
    if (!find_user(control, request->email, user, &why->error))
        return false;
    deed_add_target(deed, user->id);
    if (check_guess(control, deed, user, request->password, request->wait, why))
        return open_login(control, deed, token, why);
    if (user->id[0] && text_equal(why->reason, REASON_BAD_LOGIN)) {
        text_copy(deed->entry.org_id, ID_SIZE, user->org_id);
        deed->entry.shelf = SHELF_FAILED_LOGINS;
        deed->entry.status = 401;
        control_record(control, deed);
    }
    return false;
}

bool control_log_out(struct control *control, struct deed *deed, struct error *err)
{
    const struct token *token = &deed->who.token;
    if (deed->who.federated)
        return fail(err, ERR_INVALID,
                    "this would end the trusted key itself; if you mean that, act for nobody");
    if (deed->who.pass.traded)
        return end_link_login(control, deed, err);
    deed_add_target(deed, token->id);
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, token->org_id, &tx, err) &&
           store_revoke_token(&tx, token->hash, clock_wall_ms(), err) &&
           deed_commit(&tx, deed, token->org_id,
                       token->kind == TOKEN_LOGIN ? SHELF_LOGINS : SHELF_ACCOUNTS, err);
}

bool control_end_local_tokens(struct control *control, struct deed *deed, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, control->default_org_id, &tx, err) &&
           store_delete_local_tokens(&tx, deed->who.token.hash, err) &&
           deed_commit(&tx, deed, control->default_org_id, SHELF_ACCOUNTS, err);
}
