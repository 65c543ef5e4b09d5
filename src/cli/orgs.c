#include "cli/orgs.h"

#include "base/text.h"
#include "cli/cli.h"
#include "http/url.h"

#include <strings.h>

void org_client_free(struct org_client *client)
{
    client_free(&client->client);
    buf_free(&client->path);
}

/* libcurl would take an empty name, "." and ".." for steps along the path. */
static bool append_segment(struct buf *path, const char *name, struct error *err)
{
    buf_append_text(path, "/");
    url_encode(path, name);
    return name[strspn(name, ".")] || fail(err, ERR_NOT_FOUND, "nothing is called '%s'", name);
}

bool org_client_open(struct org_client *client, struct error *err)
{
    json_auto_t *me = NULL;
    if (!endpoint_find(client->state, IF_ABSENT_FAIL, &client->client.endpoint, err) ||
        (!client->org && !client_get(&client->client, "/auth/v1/me", &me, err)))
        return false;
    buf_append_text(&client->path, ORGS_PATH);
    return append_segment(&client->path,
                          me ? reply_text(json_object_get(me, "org"), "id") : client->org, err);
}

bool org_call(struct org_client *client, const char *method, const char *below, const char *item,
              const json_t *body, json_t **out, struct error *err)
{
    autobuf struct buf path = {0};
    buf_printf(&path, "%s%s", buf_text(&client->path), below);
    return (!item || append_segment(&path, item, err)) &&
           client_call(&client->client, &(struct call){method, buf_text(&path), body}, out, err);
}

bool org_list(struct org_client *client, const char *below, json_t *into, struct error *err)
{
    autofree char *path = must_format("%s%s?limit=1000", buf_text(&client->path), below);
    return client_list(&client->client, path, into, err);
}

int org_print_list(struct org_client *client, const char *below, const struct listing *listing,
                   const struct listing_options *format)
{
    json_auto_t *items = json_array();
    struct error err = {0};
    if (!org_client_open(client, &err) || !org_list(client, below, items, &err))
        return cli_fail(&err);
    listing_print(listing, format, items);
    return 0;
}

bool role_parse(const char *text, const char **out, struct error *err)
{
    static const char *const spellings[][3] = {
        {"read_only", "read-only", "readonly"},
        {"member"},
        {"administrator", "admin"},
        {"operator"},
    };
    *out = NULL;
    for (size_t role = 0; text && role < COUNT_OF(spellings); role++)
        for (size_t i = 0; i < COUNT_OF(spellings[role]) && spellings[role][i]; i++)
            if (strcasecmp(text, spellings[role][i]) == 0)
                *out = spellings[role][0];
    return !text || *out ||
           fail(err, ERR_INVALID,
                "a role is read-only, member, administrator or operator, not '%s'", text);
}
