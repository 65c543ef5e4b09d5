#include "control/ports.h"

#include "base/text.h"
#include "control/internal.h"
#include "wire/tunnel.h"

enum {
    /* Anyone may come to a public port, and must not lock the owner's commands out. */
    STREAMS_KEPT_FROM_PORTS = 64,
    PORT_CONNECTIONS_MAX = STREAMS_PER_SANDBOX - STREAMS_KEPT_FROM_PORTS,
};

const char *const visibility_names[VISIBILITY_COUNT] = {"none", "private", "public"};

/* VISIBILITY_NONE for NULL and for any other word. */
static enum visibility visibility_named(const char *name)
{
    for (enum visibility each = 0; name && each < VISIBILITY_COUNT; each++)
        if (text_equal(name, visibility_names[each]))
            return each;
    return VISIBILITY_NONE;
}

json_t *ingress_to_json(const struct ingress *ingress)
{
    json_t *tls_ports = json_array();
    for (size_t i = 0; i < ingress->tls_port_count; i++)
        json_array_append_new(tls_ports, json_integer(ingress->tls_port[i]));
    return json_pack("{ss so so}", "visibility", visibility_names[ingress->visibility], "host",
                     json_repaired_string(text_slice(ingress->host)), "tls_ports", tls_ports);
}

struct ingress ingress_of(const struct sandbox *sandbox)
{
    const json_t *tls_ports = json_object_get(sandbox->ingress, "tls_ports");
    const char *host = json_text_at(sandbox->ingress, "host");
    struct ingress ingress = {
        .visibility = visibility_named(json_text_at(sandbox->ingress, "visibility")),
        .tls_port_count = MIN_OF(json_array_size(tls_ports), INGRESS_TLS_PORTS_MAX),
    };
    text_copy(ingress.host, sizeof(ingress.host), host ? host : "");
    for (size_t i = 0; i < ingress.tls_port_count; i++)
        ingress.tls_port[i] = (uint16_t)json_integer_value(json_array_get(tls_ports, i));
    return ingress;
}

bool control_dial_port(struct control *control, const struct caller *caller, const char *sandbox_id,
                       uint16_t port, struct visit *out, struct wait wait, struct refusal *why)
{
    if (!control_visit_stream(control, caller, sandbox_id, out, wait, why))
        return false;
    size_t uses = watches_count_uses(&control->watches, sandbox_id, USE_ACCESS);
    if (MAX_OF(uses, out->watch->uses_on_worker) > PORT_CONNECTIONS_MAX)
        return refuse(why, ERR_LIMIT, REASON_TOO_MANY_STREAMS,
                      "the sandbox already has %d open connections", PORT_CONNECTIONS_MAX);
    if (tunnel_open(out->link.fd, port, out->wait, &why->error))
        return true;
    if (why->error.kind != ERR_NOT_FOUND)
        return visit_failed(out, why);
    return refuse(why, ERR_CLOSED, REASON_PORT_CLOSED,
                  "the port is not open: nothing in the sandbox accepts connections on port %u",
                  port);
}
