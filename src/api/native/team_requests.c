/* Bodies are strict: a misspelt "role" or "expires_in" would grant more than was meant. */
#include "api/native/team_requests.h"

#include "api/fields.h"
#include "base/clock.h"
#include "base/text.h"

#define ONLY(body, problem, ...)                                                                   \
    fields_only(body, "the body", (const char *const[]){__VA_ARGS__, NULL}, problem)

static const uint64_t KEY_LASTS_MAX_MS = UINT64_C(100) * 365 * 24 * HOUR_MS;

static bool field_role(const json_t *body, enum role *out, struct problem *problem)
{
    int index = -1;
    bool valid = field_choice(body, "role", role_names + ROLE_READ_ONLY, &index, problem);
    *out = (enum role)(ROLE_READ_ONLY + index);
    return valid;
}

bool parse_new_org(json_t *body, const char **name, struct problem *problem)
{
    return ONLY(body, problem, "name") && field_required_text(body, "name", name, problem);
}

bool parse_org_change(json_t *body, struct org *org, struct problem *problem)
{
    json_int_t limit = 0;
    if (!ONLY(body, problem, "rate_limit") || !field_integer(body, "rate_limit", &limit, problem))
        return false;
    if (field_at(body, "rate_limit") && (limit < 1 || limit > RATE_LIMIT_MAX))
        return reject_field(problem, STATUS_BAD_REQUEST, "rate_limit",
                            "rate_limit must be from 1 to %d, or null for the server's own",
                            RATE_LIMIT_MAX);
    if (json_object_get(body, "rate_limit"))
        org->rate_limit = (uint32_t)limit;
    return true;
}

bool parse_login(const json_t *body, struct user_request *out, struct problem *problem)
{
    *out = (struct user_request){0};
    return field_required_text(body, "email", &out->email, problem) &&
           field_required_text(body, "password", &out->password, problem);
}

bool parse_new_user(json_t *body, struct user_request *out, struct problem *problem)
{
    return ONLY(body, problem, "email", "password", "role") && parse_login(body, out, problem) &&
           field_role(body, &out->role, problem);
}

bool parse_user_change(json_t *body, struct user_request *out, struct problem *problem)
{
    *out = (struct user_request){0};
    return ONLY(body, problem, "role", "password", "current_password") &&
           field_role(body, &out->role, problem) &&
           field_text(body, "password", &out->password, problem) &&
           field_text(body, "current_password", &out->current_password, problem) &&
           (out->role || out->password ||
            reject(problem, STATUS_BAD_SHAPE, "give a role, a password or both"));
}

/* 0 stands for none, so the first moment of 1970 and all before it become the next. */
static bool parse_time(const char *name, const char *text, int64_t *out, struct problem *problem)
{
    if (text && !clock_parse(text, out))
        return reject_field(problem, STATUS_BAD_REQUEST, name,
                            "%s must be a time such as 2030-01-31T12:00:00Z", name);
    *out = text ? MAX_OF(*out, 1) : 0;
    return true;
}

static bool parse_expiry(const json_t *body, int64_t now, int64_t *out, struct problem *problem)
{
    const char *time = NULL;
    uint64_t lasts_ms = 0;
    if (!field_text(body, "expires_at", &time, problem) ||
        !field_duration(body, "expires_in", &lasts_ms, problem))
        return false;
    if (!lasts_ms)
        return parse_time("expires_at", time, out, problem);
    if (time || lasts_ms > KEY_LASTS_MAX_MS)
        return reject_field(problem, STATUS_BAD_REQUEST, "expires_in",
                            "expires_in is at most 100 years, and does not go with expires_at");
    *out = now + (int64_t)lasts_ms;
    return true;
}

bool parse_new_api_key(json_t *body, int64_t now, struct api_key_request *out,
                       struct problem *problem)
{
    *out = (struct api_key_request){0};
    return ONLY(body, problem, "name", "role", "expires_in", "expires_at", "trusted") &&
           field_required_text(body, "name", &out->name, problem) &&
           field_role(body, &out->role, problem) &&
           field_flag(body, "trusted", &out->trusted, problem) &&
           parse_expiry(body, now, &out->expires_at, problem);
}

static const char *query_text(const struct url *url, const char *key)
{
    const char *text = url_query(url, key);
    return text && text[0] ? text : NULL;
}

bool parse_audit_filter(const struct url *url, struct audit_filter *out, struct problem *problem)
{
    const char *outcome = query_text(url, "outcome");
    *out = (struct audit_filter){.actor = query_text(url, "actor"),
                                 .action = query_text(url, "action"),
                                 .target = query_text(url, "target"),
                                 .outcome = outcome,
                                 .request_id = query_text(url, "request_id")};
    if (outcome && !text_equal(outcome, "succeeded") && !text_equal(outcome, "denied") &&
        !text_equal(outcome, "failed"))
        return reject_field(problem, STATUS_BAD_REQUEST, "outcome",
                            "outcome must be one of succeeded, denied, failed");
    return parse_time("since", query_text(url, "since"), &out->since, problem) &&
           parse_time("until", query_text(url, "until"), &out->until, problem);
}
