#include "api/api.h"

#include "api/data/data.h"
#include "api/native/native.h"
#include "api/owner.h"

#include <netinet/in.h>

struct api {
    struct api_options options;
    struct native native;
    struct http_service management_service, data_service;
    struct http_server *management, *data;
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

bool api_start(const struct api_options *options, struct api **out, struct error *err)
{
    struct api *api = must_alloc(sizeof(*api));
    api->options = *options;
    api->native.control = options->control;
    api->management_service = native_service(&api->native);
    api->data_service = data_service(options->control);
    if (!find_port(options->data_fd, &api->native.data_plane_port, err) ||
        !http_server_start(options->data_fd, &api->data_service, &api->data, err) ||
        !http_server_start(options->management_fd, &api->management_service, &api->management,
                           err) ||
        !owner_server_start(&api->options, &api->owner, err)) {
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
    free(api);
}
