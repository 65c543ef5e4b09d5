#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/teams/internal.h"

enum {
    USERS_MAX = 10000 /* of an organisation */
};

static bool load_user(struct transaction *tx, const struct org *org, const char *reference,
                      struct user *out, struct error *err)
{
    char folded[EMAIL_MAX + 1];
    name_fold(reference, folded, sizeof(folded));
    return store_get_user(tx, org->id, folded, out, err);
}

bool control_get_user(struct control *control, const struct org *org, const char *reference,
                      struct user *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           load_user(&tx, org, reference, out, err);
}

bool control_list_users(struct control *control, const struct org *org, struct span span,
                        user_visitor *visit, void *context, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_users(&tx, org->id, span, visit, context, err);
}

static bool hash_new_password(struct control *control, const struct user_request *request,
                              char out[PASSWORD_HASH_SIZE], struct refusal *why)
{
    return password_check(request->password, why) &&
           password_hash(&control->teams->hashers, request->password, out, request->wait,
                         &why->error);
}

static bool make_user(struct control *control, const char *org_id,
                      const struct user_request *request, struct user *out, struct refusal *why)
{
    *out = (struct user){.created_at = clock_wall_ms()};
    id_new(out->id, USER_ID_PREFIX);
    text_copy(out->org_id, ID_SIZE, org_id);
    text_copy(out->role, WORD_SIZE, role_names[request->role ? request->role : ROLE_MEMBER]);
    return email_parse(request->email, out->email, why) &&
           hash_new_password(control, request, out->password_hash, why);
}

static bool commit_user(struct transaction *tx, struct deed *deed, const struct user *user,
                        const char *remark, struct error *err)
{
    deed->entry.target[0] = '\0';
    deed_add_target(deed, user->id);
    text_format(deed->entry.detail, AUDIT_DETAIL_SIZE, "%s, %s%s", user->email, user->role, remark);
    return deed_commit(tx, deed, user->org_id, SHELF_ACCOUNTS, err);
}

bool control_add_user(struct control *control, struct deed *deed, const struct org *org,
                      const struct user_request *request, struct user *out, struct refusal *why)
{
    struct error *err = &why->error;
    struct org still_there;
    int64_t count = 0;
    autorollback struct transaction tx = {0};
    if (!role_check(&deed->who.caller, request->role, why) ||
        !make_user(control, org->id, request, out, why) ||
        !store_begin_for(control->store, ACCESS_PROMISE, org->id, &tx, err) ||
        !store_get_org(&tx, org->id, &still_there, err) ||
        !store_count_users(&tx, org->id, &count, err))
        return false;
    if (count >= USERS_MAX)
        return fail(err, ERR_PRECONDITION, "an organisation has at most %d users", USERS_MAX);
    return store_add_user(&tx, out, err) && commit_user(&tx, deed, out, "", err);
}

static bool count_all_users(struct control *control, int64_t *out, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_count_users(&tx, "", out, err);
}

bool add_first_operator(struct control *control, const struct team_settings *settings,
                        struct error *err)
{
    const struct user_request request = {settings->admin_email, settings->admin_password,
                                         .role = ROLE_OPERATOR, .wait = wait_until_canceled(-1)};
    struct deed deed = {.entry = {.action = "serve --admin-email", .status = 201}};
    struct refusal why = {0};
    struct user user;
    int64_t count = 0;
    if (!count_all_users(control, &count, err))
        return false;
    if (count)
        return true;
    if (!make_user(control, control->default_org_id, &request, &user, &why))
        return fail(err, why.error.kind, "%s", why.error.text);
    /* Another replica may have been quicker. */
    autorollback struct transaction tx = {0};
    if (!store_begin(control->store, ACCESS_PROMISE, &tx, err) ||
        !store_count_users(&tx, "", &count, err))
        return false;
    if (count)
        return true;
    if (!store_add_user(&tx, &user, err) || !commit_user(&tx, &deed, &user, "", err))
        return false;
    log_info("%s is the first operator", user.email);
    return true;
}

static bool may_manage(const struct principal *who, const struct user *user, struct refusal *why)
{
    return role_check(&who->caller, MAX_OF(ROLE_ADMINISTRATOR, role_named(user->role)), why);
}

static bool is_self(const struct principal *who, const char *reference)
{
    char folded[EMAIL_MAX + 1];
    name_fold(reference, folded, sizeof(folded));
    return who->user.id[0] &&
           (text_equal(folded, who->user.id) || text_equal(folded, who->user.email));
}

/* A token that was left lying about must not be enough to take over its account. */
static bool prove_self(struct control *control, const struct deed *deed,
                       const struct user_request *request, struct refusal *why)
{
    if (!request->current_password)
        return refuse_field(why, "current_password",
                            "to change your own password, give current_password too");
    if (check_guess(control, deed, &deed->who.user, request->current_password, request->wait, why))
        return true;
    return text_equal(why->reason, REASON_BAD_LOGIN) &&
           fail(&why->error, ERR_DENIED, "the current password is wrong");
}

bool control_change_user(struct control *control, struct deed *deed, const struct org *org,
                         const struct user_request *request, struct user *out, struct refusal *why)
{
    struct error *err = &why->error;
    const struct principal *who = &deed->who;
    const bool self = is_self(who, request->email), managing = !self || request->role;
    char hash[PASSWORD_HASH_SIZE];
    if (managing && !role_check(&who->caller, MAX_OF(ROLE_ADMINISTRATOR, request->role), why))
        return false;
    if (request->password && !((!self || prove_self(control, deed, request, why)) &&
                               hash_new_password(control, request, hash, why)))
        return false;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, org->id, &tx, err) ||
        !load_user(&tx, org, request->email, out, err) || (managing && !may_manage(who, out, why)))
        return false;
    if (self && !text_equal(out->password_hash, who->user.password_hash))
        return fail(err, ERR_CONFLICT, "the password was changed meanwhile");
    if (request->role)
        text_copy(out->role, WORD_SIZE, role_names[request->role]);
    if (request->password)
        text_copy(out->password_hash, PASSWORD_HASH_SIZE, hash);
    return store_revise_user(&tx, out, err) &&
           (!request->password || store_end_logins(&tx, out, 0, err)) &&
           commit_user(&tx, deed, out, request->password ? ", new password" : "", err);
}

bool control_remove_user(struct control *control, struct deed *deed, const struct org *org,
                         const char *reference, struct refusal *why)
{
    struct error *err = &why->error;
    struct user user;
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, org->id, &tx, err) &&
           load_user(&tx, org, reference, &user, err) && may_manage(&deed->who, &user, why) &&
           store_delete_user(&tx, &user, err) && commit_user(&tx, deed, &user, "", err);
}
