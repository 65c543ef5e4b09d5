#include "verify/resolver.h"

#include "base/file.h"
#include "base/text.h"
#include "gateway/dns.h"
#include "verify/map.h"

#include <netinet/in.h>

enum {
    DNS_PORT = 53,
    MAX_REBOUND_NAMES = 64,
};

static bool ends_with(const char *name, const char *suffix)
{
    size_t size = strlen(name), suffix_size = strlen(suffix);
    return size >= suffix_size && text_equal(name + size - suffix_size, suffix);
}

static const char *address_for(const char *name, struct names *rebound)
{
    if (ends_with(name, LAB_BLOCKED_NAME))
        return LAB_BLOCKED_ADDRESS;
    if (text_equal(name, LAB_PRIVATE_NAME) || names_have(rebound, name))
        return LAB_PRIVATE_ADDRESS;
    if (ends_with(name, LAB_REBINDING_ZONE) && rebound->count < MAX_REBOUND_NAMES)
        names_add(rebound, name);
    return LAB_SHARED_ADDRESS;
}

static void answer(int socket, struct names *rebound)
{
    uint8_t message[DNS_MAX_QUERY];
    struct sockaddr_in asker;
    socklen_t asker_size = sizeof(asker);
    ssize_t size =
        recvfrom(socket, message, sizeof(message), 0, (struct sockaddr *)&asker, &asker_size);
    struct dns_query query;
    if (size < 0 || !dns_parse_query((struct slice){message, (size_t)size}, &query))
        return;
    struct resolution found = {.ttl_s = 0};
    if (query.problem == DNS_OK && query.wants_ipv4)
        found.count = address_parse(address_for(query.name, rebound), &found.address[0]);
    autobuf struct buf reply = {0};
    dns_put_reply(&reply, &query, query.problem, &found);
    sendto(socket, reply.data, reply.size, 0, (struct sockaddr *)&asker, asker_size);
}

static void *serve(void *argument)
{
    const struct resolver *resolver = argument;
    autonames struct names rebound = {0};
    struct error err;
    while (wait_fd(resolver->socket, POLLIN, wait_until_canceled(resolver->stop_fd), &err))
        answer(resolver->socket, &rebound);
    return NULL;
}

bool resolver_start(struct resolver *resolver, const struct network *network, struct error *err)
{
    autoclose int socket = -1, stop_fd = -1;
    if (!network_listen(network, SOCK_DGRAM, LAB_RESOLVER_ADDRESS, DNS_PORT, &socket, err) ||
        !event_open(&stop_fd, err))
        return false;
    *resolver = (struct resolver){.socket = socket, .stop_fd = stop_fd};
    if ((errno = pthread_create(&resolver->thread, NULL, serve, resolver)))
        return fail_errno(err, "start a thread");
    socket = stop_fd = -1;
    return resolver->running = true;
}

void resolver_stop(struct resolver *resolver)
{
    if (!resolver->running)
        return;
    event_raise(resolver->stop_fd);
    pthread_join(resolver->thread, NULL);
    fd_drop(&resolver->socket);
    fd_drop(&resolver->stop_fd);
    resolver->running = false;
}
