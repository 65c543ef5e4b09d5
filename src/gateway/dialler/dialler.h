/*
 * The dialler: the one process that resolves names and connects for gateways, which it treats as
 * hostile. It knows no policy, only the addresses that nobody may reach, and the private ranges
 * that the server has opened to each channel.
 */
#pragma once

#include "base/wait.h"
#include "gateway/host.h"
#include "gateway/ranges.h"

enum {
    DIALLER_MAX_RESOLVERS = 4,
    DIALLER_MAX_PRIVATE = 64,
    DIALLER_MAX_ADDRESSES = 8,
    DIALLER_LOGIN_SIZE = 512,

    DIALLER_MAX_CHANNELS = 8192,
    /* Of calls that wait: lookups, and connections through the upstream proxy. */
    DIALLER_MAX_CALLS = 4096,
    DIALLER_MAX_CALLS_PER_CHANNEL = 128,
    /* What the process needs of its resource limits. */
    DIALLER_MAX_THREADS = DIALLER_MAX_CHANNELS + DIALLER_MAX_CALLS + 1,
    DIALLER_MAX_FDS = DIALLER_MAX_CHANNELS + 4 * DIALLER_MAX_CALLS,
};

/* Start from {0}. It holds no pointers, so it can be copied between processes. */
struct dialler_options {
    struct {
        struct address address;
        uint16_t port;
    } resolver[DIALLER_MAX_RESOLVERS]; /* none: the host's */
    size_t resolver_count;
    struct cidr allow_private[DIALLER_MAX_PRIVATE];
    size_t allow_private_count;
    struct host proxy;
    uint16_t proxy_port;                  /* 0: no upstream proxy */
    char proxy_login[DIALLER_LOGIN_SIZE]; /* "user:password", or "" */
    bool proxy_resolves;
};

/* For --dns ADDR[:PORT], --allow-private CIDR and --upstream-proxy URL. */
MUST_USE bool dialler_add_resolver(struct dialler_options *options, const char *text,
                                   struct error *err);
MUST_USE bool dialler_allow_private(struct dialler_options *options, const char *text,
                                    struct error *err);
MUST_USE bool dialler_set_proxy(struct dialler_options *options, const char *url,
                                struct error *err);

/*
 * Serves `server`, one end of a SOCK_SEQPACKET pair, and returns an exit status once that and every
 * channel are closed. It needs no setup, so confine the process first. Each lookup reads
 * /etc/resolv.conf, /etc/hosts and /dev/urandom. Beyond I/O, memory and threads, it calls socket
 * (AF_INET, AF_INET6, AF_NETLINK), socketpair, connect, bind, getsockname, getsockopt, setsockopt,
 * openat, fstat, fcntl and uname.
 */
int dialler_run(const struct dialler_options *options, int server);

/* The server's side: a channel for one gateway. Any thread may call these three at any time. */
MUST_USE bool dialler_open_channel(int server, const struct ranges *ranges, int *channel,
                                   struct wait wait, struct error *err);

struct resolution {
    struct address address[DIALLER_MAX_ADDRESSES];
    size_t count; /* 0 only if the upstream proxy resolves names */
    uint32_t ttl_s;
};

/* ERR_NOT_FOUND if the name has no address; ERR_DENIED if all that it has are blocked. */
MUST_USE bool dialler_resolve(int channel, const char *name, struct resolution *out,
                              struct wait wait, struct error *err);
/*
 * `host` is an address, or a name whose resolution was empty. ERR_DENIED if it is blocked. Give
 * `wait` a deadline.
 */
MUST_USE bool dialler_connect(int channel, const char *host, uint16_t port, int *out,
                              struct wait wait, struct error *err);
