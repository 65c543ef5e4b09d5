/* A sandbox's gateway: the process's entry point, and what the node asks of it. */
#pragma once

#include "base/buf.h"
#include "base/wait.h"

enum {
    /* On EGRESS_HOST_ADDRESS. The firewall redirects to them. */
    GATEWAY_TCP_PORT = 3128,
    GATEWAY_DNS_PORT = 53,

    GATEWAY_MAX_FLOWS = 1024, /* with connections for DNS */
    GATEWAY_MAX_LOOKUPS = 64,
    /* What the process needs of its resource limits. */
    GATEWAY_MAX_THREADS = GATEWAY_MAX_FLOWS + GATEWAY_MAX_LOOKUPS + 8,
    GATEWAY_MAX_FDS = 8 * GATEWAY_MAX_THREADS,
    GATEWAY_MAX_FILE_SIZE = 3 * MIB,
};

/* All sockets are non-blocking. */
struct gateway_fds {
    int tcp, dns_tcp; /* listening */
    int dns_udp;
    int control; /* listening, SOCK_SEQPACKET */
    int log;     /* read-write, without O_APPEND; also keeps the addresses that were answered */
    int jail;    /* the gateway ends once this is readable */
};

/*
 * Denies everything until it is configured. Returns an exit status; flows may still be running, so
 * pass it to _exit. Beyond I/O, memory and threads, it calls accept4, getsockopt, getsockname,
 * setsockopt, shutdown, socketpair (AF_UNIX), eventfd2, pipe2, splice, dup3, fcntl and fstat.
 */
int gateway_run(const struct gateway_fds *fds);

/*
 * One request on a new connection to the control socket. `document` is described in config.h.
 * `dialler` (a channel) and `roots` (a file of PEM) are borrowed, and either may be -1. Returns
 * once the flows that may not go on are cut. A refused document changes nothing.
 */
MUST_USE bool gateway_configure(int control, struct slice document, int dialler, int roots,
                                struct wait wait, struct error *err);
/* For a document that has bounds. A gateway that is too old for those answers ERR_UNSUPPORTED. */
MUST_USE bool gateway_configure_bounded(int control, struct slice document, int dialler, int roots,
                                        struct wait wait, struct error *err);

/* Since the gateway started. Connections for DNS do not count. Each is at most INT64_MAX. */
struct gateway_counts {
    uint64_t active, total;
    uint64_t denied;          /* connections that were refused or cut, or had a request refused */
    uint64_t bytes_forwarded; /* to and from origins */
};

/* Likewise one request. An older gateway answers ERR_UNSUPPORTED, and carries on. */
MUST_USE bool gateway_count(int control, struct gateway_counts *out, struct wait wait,
                            struct error *err);
