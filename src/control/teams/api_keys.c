/* Service keys. An administrator's belong to the organisation, and a member's to the member. */
#include "base/clock.h"
#include "base/text.h"
#include "control/teams/internal.h"

enum {
    ORG_KEYS_MAX = 10000, /* that are live; as many that have ended are kept */
    MEMBER_KEYS_MAX = 100,
};

static struct key_ring ring_of(const struct principal *who, const struct org *org)
{
    if (who->caller.role >= ROLE_ADMINISTRATOR)
        return (struct key_ring){org->id, ""};
    /* No key ends with a key, so the ring of one that acts for nobody is empty. */
    bool is_user = who->token.kind == TOKEN_LOGIN || who->federated;
    return (struct key_ring){org->id, is_user ? who->user.id : who->token.id};
}

static bool check_request(const struct principal *who, const struct api_key_request *request,
                          struct refusal *why)
{
    /* Otherwise a leaked key could outlive its own revocation or expiry. */
    if (who->token.kind == TOKEN_KEY && !who->federated &&
        !role_check(&who->caller, ROLE_ADMINISTRATOR, why))
        return fail_wrap(&why->error, "make a key with a key, not with a login");
    /* A link's token cannot act for a user, and so must not make what can. */
    if (request->trusted && who->pass.traded)
        return fail(&why->error, ERR_DENIED,
                    "a login that came from a link cannot make a trusted key");
    return role_check(&who->caller, request->trusted ? ROLE_OPERATOR : request->role, why) &&
           key_name_check(request->name, why) &&
           (!request->expires_at || request->expires_at > clock_wall_ms() ||
            refuse_field(why, "expires_at", "expires_at must be in the future"));
}

static bool make_room(struct transaction *tx, struct key_ring ring, struct error *err)
{
    const int64_t most = ring.user_id[0] ? MEMBER_KEYS_MAX : ORG_KEYS_MAX;
    int64_t live = 0;
    return store_tidy_api_keys(tx, ring, (size_t)most, clock_wall_ms(), &live, err) &&
           (live < most || fail(err, ERR_PRECONDITION, "%s has at most %lld keys; revoke one first",
                                ring.user_id[0] ? "a member" : "an organisation", (long long)most));
}

static bool commit_key(struct transaction *tx, struct deed *deed, const struct token *key,
                       struct error *err)
{
    deed->entry.target[0] = '\0';
    deed_add_target(deed, key->id);
    text_format(deed->entry.detail, AUDIT_DETAIL_SIZE, "%s, %s%s", key->name, key->role,
                key->trusted ? ", trusted" : "");
    return deed_commit(tx, deed, key->org_id, SHELF_ACCOUNTS, err);
}

bool control_create_api_key(struct control *control, struct deed *deed, const struct org *org,
                            const struct api_key_request *request, struct token *out,
                            char token[TOKEN_SIZE], struct refusal *why)
{
    struct error *err = &why->error;
    const struct key_ring ring = ring_of(&deed->who, org);
    if (!check_request(&deed->who, request, why))
        return false;
    *out = (struct token){
        .kind = TOKEN_KEY, .trusted = request->trusted, .expires_at = request->expires_at};
    token_issue(out, KEY_ID_PREFIX, token);
    text_copy(out->org_id, ID_SIZE, org->id);
    text_copy(out->user_id, ID_SIZE, ring.user_id);
    text_copy(out->role, WORD_SIZE, role_names[request->role ? request->role : ROLE_MEMBER]);
    text_copy(out->name, sizeof(out->name), request->name);
    text_copy(out->created_by, sizeof(out->created_by), principal_name(&deed->who));
    struct org still_there;
    autorollback struct transaction tx = {0};
    return store_begin_for(control->store, ACCESS_PROMISE, org->id, &tx, err) &&
           store_get_org(&tx, org->id, &still_there, err) && make_room(&tx, ring, err) &&
           store_add_token(&tx, out, err) && commit_key(&tx, deed, out, err);
}

bool control_get_api_key(struct control *control, const struct principal *who,
                         const struct org *org, const char *id, struct token *out,
                         struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_get_api_key(&tx, ring_of(who, org), id, out, err);
}

bool control_list_api_keys(struct control *control, const struct principal *who,
                           const struct org *org, struct span span, token_visitor *visit,
                           void *context, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(control->store, ACCESS_READ, &tx, err) &&
           store_list_api_keys(&tx, ring_of(who, org), span, visit, context, err);
}

bool control_revoke_api_key(struct control *control, struct deed *deed, const struct org *org,
                            const char *id, struct refusal *why)
{
    struct error *err = &why->error;
    struct token key;
    autorollback struct transaction tx = {0};
    if (!store_begin_for(control->store, ACCESS_PROMISE, org->id, &tx, err) ||
        !store_get_api_key(&tx, ring_of(&deed->who, org), id, &key, err))
        return false;
    /* Users may revoke their own keys, also after they have lost the role that made them. */
    enum role needed = key.trusted ? ROLE_OPERATOR : role_named(key.role);
    if (!key.user_id[0] && !role_check(&deed->who.caller, needed, why))
        return false;
    /* A repeat changes nothing, and so cannot push other changes out of the log. */
    if (key.revoked_at)
        return store_commit(&tx, err) && store_sync(control->store, err);
    return store_revoke_token(&tx, key.hash, clock_wall_ms(), err) &&
           commit_key(&tx, deed, &key, err);
}
