/* What is sent about teams is refused with a 4xx, or gives names that are their own normal form. */
#include "fuzz.h"

#include "api/native/team_requests.h"
#include "base/text.h"
#include "control/teams/names.h"

static void check(bool parsed, struct problem *problem)
{
    if (!parsed && (problem_verdict(problem).status / 100 != 4 || !problem->why.error.text[0]))
        abort();
    *problem = (struct problem){0};
}

static bool is_stable(bool (*parse)(const char *, char *, struct refusal *), const char *text,
                      struct refusal *why)
{
    char normal[EMAIL_MAX + 1], again[EMAIL_MAX + 1];
    if (!parse(text, normal, why))
        return false;
    if (!parse(normal, again, why) || !text_equal(normal, again) || strchr(normal, '\x1b') ||
        id_valid(normal, ORG_ID_PREFIX) || id_valid(normal, USER_ID_PREFIX))
        abort();
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct problem problem = {0};
    struct refusal *why = &problem.why;
    struct error ignored;
    autofree char *target = must_strndup((const char *)data, size);
    autourl struct url url = {0};
    struct audit_filter filter;
    if (url_parse(target, &url, &ignored))
        check(parse_audit_filter(&url, &filter, &problem), &problem);

    json_auto_t *body = NULL;
    if (!json_parse((struct slice){data, size}, &body, &ignored))
        return 0;
    const char *name = NULL;
    struct org org = {0};
    struct user_request user;
    struct api_key_request key;
    check(parse_new_org(body, &name, &problem) && is_stable(org_name_parse, name, why), &problem);
    check(parse_org_change(body, &org, &problem), &problem);
    check(parse_new_user(body, &user, &problem) && is_stable(email_parse, user.email, why) &&
              password_check(user.password, why),
          &problem);
    check(parse_user_change(body, &user, &problem), &problem);
    check(parse_new_api_key(body, 1, &key, &problem) && key_name_check(key.name, why), &problem);
    if (org.rate_limit > RATE_LIMIT_MAX || key.role >= ROLE_COUNT || key.expires_at < 0)
        abort();
    return 0;
}
