#include "cli/grant.h"

#include "cli/interrupt.h"

#include <string.h>

enum {
    ATTACH_WAIT_MS = 60 * 1000
};

void grant_free(struct grant *grant)
{
    free(grant->url);
    free(grant->token);
    *grant = (struct grant){0};
}

bool grant_obtain(struct client *client, const struct call *call, struct grant *out,
                  struct error *err)
{
    json_auto_t *session = NULL;
    if (!client_call(client, call, &session, err))
        return false;
    const json_t *attach = json_object_get(session, "attach");
    const char *location = reply_text(attach, "url");
    /* That of a port session ends in /proxy. */
    const char *last_segment = strrchr(location, '/');
    if (!last_segment)
        return fail(err, ERR_PROTOCOL, "the server did not say where to attach");
    bool relative = *location == '/';
    if (relative && !client_find_data_plane(client, err))
        return false;
    grant_free(out);
    out->url = must_format("%s%.*s/attach", relative ? client->endpoint.data_url : "",
                           (int)(last_segment - location), location);
    out->token = must_strdup(reply_text(attach, "token"));
    return true;
}

static bool open_socket(struct transport *transport, const char *url, const char *query,
                        const char *token, struct websocket **out, struct error *err)
{
    struct wait wait = wait_interruptibly(ATTACH_WAIT_MS);
    if (!transport_connect(transport, url, wait, err))
        return false;
    autofree char *path = transport_url_part(url, CURLUPART_PATH);
    autofree char *target = must_format("%s%s", path, query);
    autofree char *authority = transport_url_authority(url);
    autobuf struct buf refusal = {0};
    struct websocket_request request = {authority, target, token, .refusal_body = &refusal};
    if (websocket_connect(&transport->stream, &request, out, wait, err))
        return true;
    json_auto_t *body = NULL;
    struct error ignored = {0};
    if (json_parse(buf_slice(&refusal), &body, &ignored) && json_object_get(body, "error"))
        return fail(err, ERR_DENIED, "%s", reply_text(json_object_get(body, "error"), "message"));
    return false;
}

bool grant_connect(const struct grant *grant, const char *query, struct transport *transport,
                   struct websocket **out, struct error *err)
{
    return open_socket(transport, grant->url, query, grant->token, out, err) ||
           fail_wrap(err, "attach to %s", grant->url);
}
