#include "api/dispatch.h"

#include "api/console/console.h"
#include "api/data/port_request.h"
#include "api/data/ports.h"
#include "api/e2b/e2b.h"
#include "api/envd/envd.h"

/* Nothing that a guest serves may leave by this listener. */
static void manage(void *context, struct http_exchange *exchange)
{
    const struct dispatcher *to = context;
    exchange_add_header(exchange, "X-Content-Type-Options", "nosniff");
    if (e2b_claims(exchange))
        e2b_serve(to->settings, exchange);
    else if (!probes_answer_unready(to->probes, exchange) &&
             !console_answer(to->native.context, exchange))
        to->native.handle(to->native.context, exchange);
}

static void refuse_management(void *context, struct http_exchange *exchange, int status,
                              const char *message)
{
    const struct dispatcher *to = context;
    to->native.refuse(to->native.context, exchange, status, message);
}

static void carry(void *context, struct http_exchange *exchange)
{
    const struct dispatcher *to = context;
    const struct http_headers *headers = &exchange->head->headers;
    struct guest_address address;
    bool addressed = guest_address_of(headers, to->settings->domain, &address);
    /* With a wildcard domain alone, clients expect both planes on one port. */
    if (addressed_to_api(headers, to->settings->domain))
        e2b_serve(to->settings, exchange);
    else if (addressed && address.port != ENVD_PORT)
        port_serve(to->settings, exchange, &address);
    else if (addressed || envd_claims(exchange))
        envd_serve(to->settings, exchange, addressed ? &address : NULL);
    else if (!probes_answer_unready(to->probes, exchange))
        to->sessions.handle(to->sessions.context, exchange);
}

/* A guest's URL is its server's to judge. Of a session's, the part that is ours must decode. */
static bool is_guests_url(void *context, struct http_exchange *exchange)
{
    const struct dispatcher *to = context;
    const struct http_headers *headers = &exchange->head->headers;
    const char *path = url_without_origin(exchange->head->target);
    struct guest_address address;
    if (!path || addressed_to_api(headers, to->settings->domain))
        return false;
    if (guest_address_of(headers, to->settings->domain, &address))
        return address.port != ENVD_PORT;
    autofree char *prefix = must_strndup(path, session_prefix_size(path));
    const char *captures[ROUTE_MAX_CAPTURES];
    struct error ignored;
    return url_parse(prefix, &exchange->url, &ignored) &&
           url_matches(&exchange->url, 0, "/v1/sessions/{id}/proxy", captures);
}

static void refuse_data(void *context, struct http_exchange *exchange, int status,
                        const char *message)
{
    const struct dispatcher *to = context;
    to->sessions.refuse(to->sessions.context, exchange, status, message);
}

struct http_service management_service(struct dispatcher *dispatcher)
{
    return (struct http_service){
        .handle = manage, .refuse = refuse_management, .context = dispatcher};
}

struct http_service data_plane_service(struct dispatcher *dispatcher)
{
    return (struct http_service){.handle = carry,
                                 .refuse = refuse_data,
                                 .context = dispatcher,
                                 .takes_raw_url = is_guests_url};
}
