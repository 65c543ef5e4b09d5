/* The routes of organisations, and of their users, keys and audit logs. */
#include "api/native/page.h"
#include "api/native/team_objects.h"
#include "api/native/team_requests.h"
#include "base/clock.h"
#include "base/text.h"

#define USERS ORG_PATH "/users"
#define KEYS ORG_PATH "/api-keys"
#define FOR(least) .role = (least), .personal = true

static const struct principal *who(const struct call *call)
{
    return &call->guard.deed.who;
}

static struct span span_of(const struct page *page)
{
    return (struct span){page->after, page->limit + 1};
}

static bool create_org(struct call *call)
{
    json_auto_t *body = NULL;
    const char *name = NULL;
    struct org org;
    return call_read_json(call, &body) && parse_new_org(body, &name, &call->problem) &&
           control_create_org(call->control, call_deed(call, STATUS_CREATED), name, &org,
                              &call->problem.why) &&
           call_respond(call, STATUS_CREATED, render_org(&org));
}

static bool add_org(void *page, const struct org *org)
{
    return page_add(page, org->id, render_org(org));
}

static bool list_orgs(struct call *call)
{
    autopage struct page page = {0};
    return page_open(call, "orgs", &page) &&
           control_list_orgs(call->control, who(call), span_of(&page), add_org, &page,
                             &call->problem.why.error) &&
           page_respond(call, &page);
}

static bool get_org(struct call *call)
{
    return call_respond(call, STATUS_OK, render_org(&call->org));
}

static bool change_org(struct call *call)
{
    json_auto_t *body = NULL;
    return call_read_json(call, &body) && parse_org_change(body, &call->org, &call->problem) &&
           control_revise_org(call->control, call_deed(call, STATUS_OK), &call->org,
                              &call->problem.why.error) &&
           get_org(call);
}

static bool delete_org(struct call *call)
{
    return control_delete_org(call->control, call_deed(call, STATUS_NO_CONTENT), &call->org,
                              &call->problem.why) &&
           call_respond_with_nothing(call);
}

static bool create_user(struct call *call)
{
    json_auto_t *body = NULL;
    struct user_request request;
    struct user user;
    if (!call_read_confidential_json(call, LOGIN_BODY_MAX_SIZE, &body) ||
        !parse_new_user(body, &request, &call->problem))
        return false;
    request.wait = call_wait(call);
    return control_add_user(call->control, call_deed(call, STATUS_CREATED), &call->org, &request,
                            &user, &call->problem.why) &&
           call_respond(call, STATUS_CREATED, render_user(&user));
}

static bool add_user(void *page, const struct user *user)
{
    return page_add(page, user->id, render_user(user));
}

static bool list_users(struct call *call)
{
    autopage struct page page = {0};
    return page_open(call, "users", &page) &&
           control_list_users(call->control, &call->org, span_of(&page), add_user, &page,
                              &call->problem.why.error) &&
           page_respond(call, &page);
}

static bool get_user(struct call *call)
{
    struct user user;
    return control_get_user(call->control, &call->org, call->user_reference, &user,
                            &call->problem.why.error) &&
           call_respond(call, STATUS_OK, render_user(&user));
}

static bool change_user(struct call *call)
{
    json_auto_t *body = NULL;
    struct user_request request;
    struct user user;
    if (!call_read_confidential_json(call, LOGIN_BODY_MAX_SIZE, &body) ||
        !parse_user_change(body, &request, &call->problem))
        return false;
    request.email = call->user_reference;
    request.wait = call_wait(call);
    return control_change_user(call->control, call_deed(call, STATUS_OK), &call->org, &request,
                               &user, &call->problem.why) &&
           call_respond(call, STATUS_OK, render_user(&user));
}

static bool remove_user(struct call *call)
{
    return control_remove_user(call->control, call_deed(call, STATUS_NO_CONTENT), &call->org,
                               call->user_reference, &call->problem.why) &&
           call_respond_with_nothing(call);
}

static bool create_key(struct call *call)
{
    json_auto_t *body = NULL;
    struct api_key_request request;
    struct token key;
    char token[TOKEN_SIZE];
    if (!call_read_json(call, &body) ||
        !parse_new_api_key(body, clock_wall_ms(), &request, &call->problem) ||
        !control_create_api_key(call->control, call_deed(call, STATUS_CREATED), &call->org,
                                &request, &key, token, &call->problem.why))
        return false;
    json_t *made = render_api_key(&key);
    json_object_set_new(made, "token", json_string(token));
    exchange_add_header(call->exchange, "Cache-Control", "no-store");
    return call_respond(call, STATUS_CREATED, made);
}

static bool add_key(void *page, const struct token *key)
{
    return page_add(page, key->id, render_api_key(key));
}

static bool list_keys(struct call *call)
{
    autopage struct page page = {0};
    return page_open(call, "keys", &page) &&
           control_list_api_keys(call->control, who(call), &call->org, span_of(&page), add_key,
                                 &page, &call->problem.why.error) &&
           page_respond(call, &page);
}

static bool get_key(struct call *call)
{
    struct token key;
    return control_get_api_key(call->control, who(call), &call->org, call->key_id, &key,
                               &call->problem.why.error) &&
           call_respond(call, STATUS_OK, render_api_key(&key));
}

static bool revoke_key(struct call *call)
{
    return control_revoke_api_key(call->control, call_deed(call, STATUS_NO_CONTENT), &call->org,
                                  call->key_id, &call->problem.why) &&
           call_respond_with_nothing(call);
}

static bool add_entry(void *page, const struct audit_entry *entry)
{
    return page_add(page, entry->id, render_audit_entry(entry));
}

static bool list_audit(struct call *call)
{
    autopage struct page page = {0};
    struct audit_filter filter;
    char position[ID_SIZE];
    if (!parse_audit_filter(&call->exchange->url, &filter, &call->problem) ||
        !page_open(call, "audit", &page))
        return false;
    text_copy(position, sizeof(position), page.after);
    if (!control_list_audit(call->control, &call->org, &filter, position, add_entry, &page,
                            &call->problem.why.error))
        return false;
    if (position[0]) {
        page.more = true;
        text_copy(page.last, sizeof(page.last), position);
    }
    return page_respond(call, &page);
}

const struct route org_routes[] = {
    {"POST", ORGS_PATH, NULL, create_org, FOR(ROLE_OPERATOR)},
    {"GET", ORGS_PATH, NULL, list_orgs, FOR(ROLE_READ_ONLY)},
    {"GET", ORG_PATH, NULL, get_org, FOR(ROLE_READ_ONLY)},
    {"PATCH", ORG_PATH, NULL, change_org, FOR(ROLE_OPERATOR)},
    {"DELETE", ORG_PATH, NULL, delete_org, FOR(ROLE_OPERATOR)},
    {"POST", USERS, NULL, create_user, FOR(ROLE_ADMINISTRATOR)},
    {"GET", USERS, NULL, list_users, FOR(ROLE_ADMINISTRATOR)},
    {"GET", USERS "/{user}", NULL, get_user, FOR(ROLE_ADMINISTRATOR)},
    {"PATCH", USERS "/{user}", NULL, change_user, FOR(ROLE_READ_ONLY)},
    {"DELETE", USERS "/{user}", NULL, remove_user, FOR(ROLE_ADMINISTRATOR)},
    {"POST", KEYS, NULL, create_key, FOR(ROLE_MEMBER)},
    {"GET", KEYS, NULL, list_keys, FOR(ROLE_READ_ONLY)},
    {"GET", KEYS "/{key_id}", NULL, get_key, FOR(ROLE_READ_ONLY)},
    {"DELETE", KEYS "/{key_id}", NULL, revoke_key, FOR(ROLE_READ_ONLY)},
    {"GET", ORG_PATH "/limits", NULL, get_limits, FOR(ROLE_READ_ONLY)},
    {"PUT", ORG_PATH "/limits", NULL, set_limits, FOR(ROLE_OPERATOR)},
    {"GET", ORG_PATH "/audit", NULL, list_audit, FOR(ROLE_ADMINISTRATOR)},
    {0},
};
