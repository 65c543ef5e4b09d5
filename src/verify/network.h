/*
 * The lab's two network namespaces, both new: one for this process and the server, and one for the
 * hosts, since a server refuses to dial its own addresses. Their only links are TAP devices that
 * end in this process, so nothing leads out.
 */
#pragma once

#include "base/error.h"

struct network {
    int server_namespace, hosts_namespace;
    int server_tap;  /* the server's default route */
    int hosts_tap;   /* the hosts' route to the server */
    int control_tap; /* the hosts' route to a guest that has no gateway in its way */
};

#define NETWORK_CLOSED                                                                             \
    {                                                                                              \
        -1, -1, -1, -1, -1                                                                         \
    }

/* Leaves the host's network for good. For a single-threaded root process. */
MUST_USE bool network_enter(struct network *network, struct error *err);
void network_close(struct network *network);

/* A bound socket among the hosts: SOCK_DGRAM, or SOCK_STREAM, which then listens. */
MUST_USE bool network_listen(const struct network *network, int type, const char *address,
                             uint16_t port, int *out, struct error *err);
/*
 * A packet socket on the guest's link in the jail of `warden`, a pidfd. It gets a copy of what the
 * guest sends, and can send to the guest. The jail and its firewall stay as they are.
 */
MUST_USE bool network_tap_guest(const struct network *network, int warden, int *out,
                                struct error *err);
