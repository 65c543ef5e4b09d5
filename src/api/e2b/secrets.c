/* No answer holds a value, or any part of one. */
#include "api/e2b/secrets.h"

#include "api/e2b/network_form.h"
#include "api/e2b/page.h"
#include "api/render.h"
#include "base/text.h"

#include <ctype.h>

#define SECRET_ID_PREFIX "sec_"

static char *lower_case(const char *text)
{
    char *copy = must_strdup(text);
    for (char *at = copy; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return copy;
}

bool e2b_find_secret(struct e2b_call *call, const char *reference, struct stored_secret *out)
{
    struct error *err = &call->problem.why.error;
    autofree char *lower = lower_case(reference);
    const char *key = id_valid(lower, SECRET_ID_PREFIX) ? lower + strlen(SECRET_ID_PREFIX) : lower;
    return control_get_secret(call->control, &call->caller, key, out, err) ||
           (err->kind == ERR_NOT_FOUND &&
            control_get_secret(call->control, &call->caller, reference, out, err));
}

/* One that was stored without a name goes by its id. */
static json_t *render_secret(const struct stored_secret *secret, bool with_placeholder)
{
    autofree char *id = must_format(SECRET_ID_PREFIX "%s", secret->id);
    const char *name = secret->name[0] ? secret->name : id;
    autofree char *placeholder = must_format(E2B_REFERENCE_START "%s" E2B_REFERENCE_END, name);
    return json_pack("{ss ss sI sO so so sb ss*}", "secretID", id, "name", name, "currentVersion",
                     (json_int_t)secret->version, "metadata", secret->metadata, "createdAt",
                     render_time(secret->created_at), "updatedAt", render_time(secret->updated_at),
                     "randomizedPlaceholder", false, "placeholder",
                     with_placeholder ? placeholder : NULL);
}

static bool parse_version(const json_t *body, struct secret_request *out, struct problem *problem)
{
    return field_required(body, "value", problem) &&
           field_value(body, "value", JSON_STRING, &out->value, problem) &&
           field_text_map(body, "metadata", &out->metadata, problem);
}

static bool check_name(struct e2b_call *call, const char *name)
{
    autostored struct stored_secret other = {0};
    if (strncasecmp(name, SECRET_ID_PREFIX, strlen(SECRET_ID_PREFIX)) == 0)
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "a secret's name must not start with " SECRET_ID_PREFIX ", as ids do");
    if (!secret_name_valid(name))
        return reject(&call->problem, STATUS_BAD_REQUEST, SECRET_NAME_RULE);
    /* Its lower case would hide one that was stored as it is written. */
    if (e2b_find_secret(call, name, &other))
        return reject(&call->problem, STATUS_CONFLICT, "there is already a secret named %s",
                      other.name);
    return call->problem.why.error.kind == ERR_NOT_FOUND;
}

static bool create_secret(struct e2b_call *call)
{
    struct problem *problem = &call->problem;
    json_auto_t *body = NULL;
    struct secret_request request = {0};
    bool randomized = false;
    if (!e2b_read_json(call, &body) || !field_required_text(body, "name", &request.name, problem) ||
        !parse_version(body, &request, problem) ||
        !field_flag(body, "randomizedPlaceholder", &randomized, problem))
        return false;
    if (randomized)
        return reject_unsupported(problem, "a randomized placeholder");
    if (!check_name(call, request.name))
        return false;
    autofree char *name = lower_case(request.name);
    autostored struct stored_secret secret = {0};
    request.name = name;
    return control_create_secret(call->control, &call->caller, &request, &secret, &problem->why) &&
           e2b_respond(call, STATUS_CREATED, render_secret(&secret, true));
}

static bool update_secret(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    struct secret_request request = {0};
    autostored struct stored_secret old = {0};
    autostored struct stored_secret secret = {0};
    if (!e2b_read_json(call, &body) || !parse_version(body, &request, &call->problem) ||
        !e2b_find_secret(call, call->name, &old))
        return false;
    call->accepted = true;
    return control_rotate_secret(call->control, &call->caller, old.id, &request, &secret,
                                 e2b_wait(call), &call->problem.why) &&
           e2b_respond(call, STATUS_OK, render_secret(&secret, false));
}

static bool get_secret(struct e2b_call *call)
{
    const char *flag = url_query(&call->exchange->url, "includePlaceholder");
    bool with_placeholder = !flag || strcasecmp(flag, "true") == 0;
    autostored struct stored_secret secret = {0};
    if (!with_placeholder && strcasecmp(flag, "false") != 0)
        return reject(&call->problem, STATUS_BAD_REQUEST,
                      "includePlaceholder must be true or false");
    return e2b_find_secret(call, call->name, &secret) &&
           e2b_respond(call, STATUS_OK, render_secret(&secret, with_placeholder));
}

static bool delete_secret(struct e2b_call *call)
{
    struct refusal *why = &call->problem.why;
    autostored struct stored_secret secret = {0};
    if (e2b_find_secret(call, call->name, &secret) &&
        control_delete_secret(call->control, &call->caller, secret.id, why))
        return e2b_respond(call, STATUS_NO_CONTENT, NULL);
    return text_equal(why->reason, REASON_SECRET_IN_USE) &&
           reject(&call->problem, STATUS_CONFLICT,
                  "the secret is in use: kill each sandbox whose rules name it, paused ones too, "
                  "or change their rules");
}

static bool add_secret(void *page, const struct stored_secret *secret)
{
    return e2b_page_add(page, secret->id, render_secret(secret, true));
}

static bool list_secrets(struct e2b_call *call)
{
    autoe2bpage struct e2b_page page = {0};
    return e2b_page_open(call, "secrets", &page) &&
           control_list_secrets(call->control, &call->caller, page.after, page.limit + 1,
                                add_secret, &page, &call->problem.why.error) &&
           e2b_page_respond(call, &page);
}

const struct e2b_route e2b_secret_routes[] = {
    {"POST", "/secrets", create_secret},
    {"GET", "/secrets", list_secrets},
    {"GET", "/secrets/{secret}", get_secret},
    {"POST", "/secrets/{secret}", update_secret},
    {"DELETE", "/secrets/{secret}", delete_secret},
    {0},
};
