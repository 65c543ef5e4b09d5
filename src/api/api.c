#include "api/api.h"

#include "api/data/data.h"
#include "api/dispatch.h"
#include "api/owner.h"
#include "base/text.h"

#include <netinet/in.h>

struct api {
    struct api_options options;
    struct api_settings settings;
    char local_domain[sizeof("localhost:65535")];
    struct native native;
    struct probes probes;
    struct dispatcher dispatcher;
    struct http_service management_service, data_service, metrics_service;
    struct http_server *management, *data, *metrics;
    struct owner_server *owner;
};

static bool find_port(int listener, uint16_t *out, struct error *err)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    socklen_t size = sizeof(address);
    if (getsockname(listener, &address.any, &size) < 0)
        return fail_errno(err, "find the data plane's port");
    *out = ntohs(address.any.sa_family == AF_INET6 ? address.v6.sin6_port : address.v4.sin_port);
    return true;
}

static bool describe_services(struct api *api, struct error *err)
{
    const struct api_options *options = &api->options;
    api->native = (struct native){.control = options->control, .settings = &api->settings};
    if (!find_port(options->data_fd, &api->native.data_plane_port, err))
        return false;
    text_format(api->local_domain, sizeof(api->local_domain), "localhost:%u",
                api->native.data_plane_port);
    api->settings = (struct api_settings){
        .control = options->control,
        .domain = options->domain ? options->domain : api->local_domain,
        .data_scheme = text_starts(options->data_url, "https:") ? "https" : "http",
        .data_url =
            text_equal(options->data_url, options->local_data_url) ? NULL : options->data_url,
        .in_cluster = options->in_cluster,
        .e2b_internet = options->e2b_internet,
    };
    api->dispatcher = (struct dispatcher){
        &api->settings, &api->probes, native_service(&api->native), data_service(options->control)};
    api->management_service = management_service(&api->dispatcher);
    api->data_service = data_plane_service(&api->dispatcher);
    return true;
}

static bool choose_services(struct api *api, struct error *err)
{
    const struct api_options *options = &api->options;
    api->probes = (struct probes){options->readiness, options->control, options->worker_only};
    api->metrics_service = metrics_service(&api->probes);
    if (!options->control || options->worker_only)
        api->management_service = api->data_service = probes_service(&api->probes);
    else if (!describe_services(api, err))
        return false;
    api->management_service.certificates = options->certificates;
    api->data_service.certificates = options->certificates;
    return true;
}

bool api_start(const struct api_options *options, struct api **out, struct error *err)
{
    struct api *api = must_alloc(sizeof(*api));
    api->options = *options;
    if (!choose_services(api, err) ||
        (options->data_fd >= 0 &&
         !http_server_start(options->data_fd, &api->data_service, &api->data, err)) ||
        !http_server_start(options->management_fd, &api->management_service, &api->management,
                           err) ||
        (options->metrics_fd >= 0 &&
         !http_server_start(options->metrics_fd, &api->metrics_service, &api->metrics, err)) ||
        (options->owner_fd >= 0 && !owner_server_start(&api->options, &api->owner, err))) {
        api_stop(api);
        return false;
    }
    *out = api;
    return true;
}

void api_stop(struct api *api)
{
    if (!api)
        return;
    owner_server_stop(api->owner);
    http_server_stop(api->management);
    http_server_stop(api->data);
    http_server_stop(api->metrics);
    free(api);
}
