#include "cli/sandboxes.h"

#include "cli/cli.h"
#include "http/url.h"

char *sandbox_path(const char *id, const char *suffix)
{
    return item_path("/v1/sandboxes", id, suffix);
}

bool sandboxes_list(struct client *client, const char *filter, const char *value, json_t *into,
                    struct error *err)
{
    autobuf struct buf path = {0};
    buf_append_text(&path, "/v1/sandboxes?limit=1000");
    if (filter) {
        buf_printf(&path, "&%s=", filter);
        url_encode(&path, value);
    }
    return client_list(client, buf_text(&path), into, err);
}

bool sandboxes_find(struct client *client, const char *ref, json_t **out, struct error *err)
{
    static const struct reference_kind kind = {"sandbox", "sandboxes", "name"};
    /* An unset shell variable must not mean the only sandbox there is. */
    if (!*ref)
        return fail(err, ERR_INVALID, "the sandbox's name or id is empty");
    json_auto_t *candidates = json_array();
    return sandboxes_list(client, "ref", ref, candidates, err) &&
           reference_choose(&kind, ref, candidates, out, err);
}

bool sandboxes_get(struct client *client, const char *id, json_t **out, struct error *err)
{
    autofree char *path = sandbox_path(id, "");
    return client_get(client, path, out, err);
}

bool sandboxes_set_policy(struct client *client, const char *id, json_t *policy, const char *tag,
                          struct error *err)
{
    autofree char *path = sandbox_path(id, "");
    json_auto_t *body = json_pack("{s{ss sO*}}", "network_policy", "mode",
                                  policy ? "set" : "inherit_template_default", "policy", policy);
    const struct call call = {"PATCH", path, body, .patient = true, .if_match = tag};
    return client_operate(client, &call, NULL, err);
}

bool sandboxes_act(struct client *client, const char *ref, const char *action, const json_t *body,
                   json_t **operation, struct error *err)
{
    json_auto_t *sandbox = NULL;
    if (!sandboxes_find(client, ref, &sandbox, err))
        return false;
    autofree char *path = sandbox_path(reply_text(sandbox, "id"), action);
    struct call call = {"POST", path, body, .patient = true};
    return client_operate(client, &call, operation, err) || fail_wrap(err, "%s", ref);
}

bool sandboxes_discard(struct client *client, const char *id)
{
    struct error err = {0};
    autofree char *path = sandbox_path(id, "");
    if (client_operate(client, &(struct call){"DELETE", path, .patient = true}, NULL, &err) ||
        err.kind == ERR_NOT_FOUND)
        return true;
    cli_say("could not delete %s: %s", id, err.text);
    return false;
}
