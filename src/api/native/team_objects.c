#include "api/native/team_objects.h"

#include "api/render.h"
#include "base/clock.h"

static const char *text_or_null(const char *text)
{
    return text[0] ? text : NULL;
}

static json_t *number_or_null(json_int_t number)
{
    return number ? json_integer(number) : json_null();
}

json_t *render_org(const struct org *org)
{
    return json_pack("{ss ss so so}", "id", org->id, "name", org->name, "rate_limit",
                     number_or_null(org->rate_limit), "created_at", render_time(org->created_at));
}

json_t *render_user(const struct user *user)
{
    return json_pack("{ss ss ss ss so}", "id", user->id, "org_id", user->org_id, "email",
                     user->email, "role", user->role, "created_at", render_time(user->created_at));
}

static const char *state_of(const struct token *key)
{
    if (key->revoked_at)
        return "revoked";
    return key->expires_at && key->expires_at <= clock_wall_ms() ? "expired" : "active";
}

json_t *render_api_key(const struct token *key)
{
    return json_pack("{ss ss ss ss sb ss ss ss? ss so so so so}", "id", key->id, "org_id",
                     key->org_id, "name", key->name, "role", key->role, "trusted", key->trusted,
                     "state", state_of(key), "token_suffix", key->hint, "user_id",
                     text_or_null(key->user_id), "created_by", key->created_by, "created_at",
                     render_time(key->created_at), "expires_at", render_time(key->expires_at),
                     "revoked_at", render_time(key->revoked_at), "last_used_at",
                     render_time(key->used_at));
}

json_t *render_audit_entry(const struct audit_entry *entry)
{
    json_t *actor =
        json_pack("{ss ss? ss ss?}", "kind", entry->actor_kind, "id", text_or_null(entry->actor_id),
                  "name", entry->actor_name, "token_id", text_or_null(entry->token_id));
    return json_pack("{ss ss so so ss ss? ss? ss so ss? ss?}", "id", entry->id, "org_id",
                     entry->org_id, "time", render_time(entry->happened_at), "actor", actor,
                     "action", entry->action, "target", text_or_null(entry->target), "detail",
                     text_or_null(entry->detail), "outcome", audit_outcome(entry), "status",
                     number_or_null(entry->status), "request_id", text_or_null(entry->request_id),
                     "client_address", text_or_null(entry->address));
}
