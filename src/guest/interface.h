/* A network interface at whose far end is the host, and nobody else. */
#pragma once

#include "base/error.h"

#include <sys/socket.h>

struct interface {
    const char *name, *address;
    const char *host_address, *host_mac;
    short flags; /* beside IFF_UP */
};

/* Gives it its address, brings it up, and spares it from asking for the host's MAC. */
MUST_USE bool interface_configure(const struct interface *interface, struct error *err);
/* `name` may be "default", for those that are still to come. A kernel without IPv6 is no error. */
MUST_USE bool interface_disable_ipv6(const char *name, struct error *err);
/* An IPv4 address, as the ioctls take it. */
struct sockaddr ip_address(const char *text);
