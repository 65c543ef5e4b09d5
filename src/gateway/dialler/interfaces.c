#include "gateway/dialler/interfaces.h"

#include "base/clock.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

enum {
    /* A second line of defence, should the kernel keep quiet about a change. */
    LIST_KEPT_MS = 100
};

static struct {
    pthread_mutex_t lock;
    int news; /* subscribed before `list` was made; or -1, and then the list is not to be trusted */
    struct ifaddrs *list;
    int64_t listed_ms;
} known = {PTHREAD_MUTEX_INITIALIZER, -1};

static int subscribe(void)
{
    /* The kernel is late to tell of an optimistic IPv6 address, but not of its route. */
    const struct sockaddr_nl groups = {
        AF_NETLINK, .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE};
    autoclose int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    return fd >= 0 && bind(fd, (const struct sockaddr *)&groups, sizeof(groups)) == 0 ? fd_move(&fd)
                                                                                      : -1;
}

void interfaces_watch(void)
{
    known.news = subscribe();
}

/* The kernel tells of an address before it routes anything there. An overflow is news too. */
static bool is_current(void)
{
    if (known.news >= 0 && (recv(known.news, &(char){0}, 1, 0) >= 0 || errno != EAGAIN))
        fd_drop(&known.news);
    return known.news >= 0 && known.list && clock_steady_ms() - known.listed_ms < LIST_KEPT_MS;
}

bool interfaces_hold(struct interfaces *out, struct error *err)
{
    pthread_mutex_lock(&known.lock);
    out->held = true;
    if (!is_current()) {
        autoclose int news = known.news >= 0 ? fd_move(&known.news) : subscribe();
        struct ifaddrs *list = NULL;
        if (getifaddrs(&list) < 0)
            return fail_errno(err, "list the host's addresses");
        if (known.list)
            freeifaddrs(known.list);
        known.list = list;
        known.listed_ms = clock_steady_ms();
        known.news = fd_move(&news);
    }
    out->first = known.list;
    return true;
}

void interfaces_release(struct interfaces *interfaces)
{
    if (interfaces->held)
        pthread_mutex_unlock(&known.lock);
    *interfaces = (struct interfaces){0};
}
