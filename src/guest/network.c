#include "guest/network.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/egress.h"
#include "guest/interface.h"
#include "wire/machine.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/ether.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <linux/rtnetlink.h>

#define AGENT_INTERFACE "agent0"

enum {
    /* Interfaces are numbered from 1, and a kernel may bring a few of its own. */
    INTERFACE_INDEX_MAX = 32,
    LISTEN_BACKLOG = 4096,
    /* The link loses packets only around a pause or a restore, and the usual 200 ms would show. */
    RETRANSMIT_MIN_MS = 40,
    /* Keeps the output for a stalled reader in the command's pipe, not in our socket. */
    UNSENT_MAX_SIZE = 32 * KIB,
    SEND_BUFFER_SIZE = 128 * KIB,
    /* A connection that the host closed during a pause may never be heard of again. */
    KEEPALIVE_IDLE_S = 300,
};

static bool open_socket(int domain, int type, int *out, struct error *err)
{
    *out = socket(domain, type | SOCK_CLOEXEC, 0);
    return *out >= 0 || fail_errno(err, "create a socket");
}

/* The interface's index, or 0. */
static int find_interface(int control, const char *mac, struct ifreq *out)
{
    for (int index = 1; index <= INTERFACE_INDEX_MAX; index++) {
        *out = (struct ifreq){.ifr_ifindex = index};
        if (ioctl(control, SIOCGIFNAME, out) == 0 && ioctl(control, SIOCGIFHWADDR, out) == 0 &&
            memcmp(out->ifr_hwaddr.sa_data, ether_aton(mac), ETH_ALEN) == 0)
            return index;
    }
    return 0;
}

static bool bring_up_loopback(int control, struct error *err)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(control, SIOCSIFFLAGS, &request) == 0 || fail_errno(err, "bring up lo");
}

static void put_attribute(struct buf *out, uint16_t type, const void *value, size_t size)
{
    const struct rtattr header = {(uint16_t)RTA_LENGTH(size), type};
    buf_append(out, &header, sizeof(header));
    buf_append(out, value, size);
    buf_append_be(out, 0, RTA_ALIGN(size) - size);
}

static void put_number(struct buf *out, uint16_t type, uint32_t value)
{
    put_attribute(out, type, &value, sizeof(value));
}

static bool ask_kernel(int netlink, uint16_t type, uint16_t flags, const struct buf *body,
                       struct error *err)
{
    const struct nlmsghdr header = {(uint32_t)NLMSG_LENGTH(body->size), type,
                                    flags | NLM_F_REQUEST | NLM_F_ACK};
    autobuf struct buf request = {0};
    buf_append(&request, &header, sizeof(header));
    buf_append(&request, body->data, body->size);
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } reply = {0};
    if (send(netlink, request.data, request.size, 0) < 0 ||
        recv(netlink, &reply, sizeof(reply), 0) < 0)
        return fail_errno(err, "talk to the kernel");
    errno = -reply.result.error;
    return !errno || fail_errno(err, "set up the agent's link");
}

/* Moves the interface from the namespace of `netlink` into ours. */
static bool take_interface(int netlink, int index, struct error *err)
{
    const struct ifinfomsg link = {.ifi_index = index};
    autobuf struct buf body = {0};
    buf_append(&body, &link, sizeof(link));
    put_number(&body, IFLA_NET_NS_PID, (uint32_t)getpid());
    put_attribute(&body, IFLA_IFNAME, AGENT_INTERFACE, sizeof(AGENT_INTERFACE));
    return ask_kernel(netlink, RTM_SETLINK, 0, &body, err);
}

static bool add_host_route(struct error *err)
{
    autobuf struct buf metrics = {0};
    put_number(&metrics, RTAX_LOCK, 1 << RTAX_RTO_MIN);
    put_number(&metrics, RTAX_RTO_MIN, RETRANSMIT_MIN_MS);
    const struct rtmsg route = {.rtm_family = AF_INET,
                                .rtm_dst_len = 32,
                                .rtm_table = RT_TABLE_MAIN,
                                .rtm_protocol = RTPROT_BOOT,
                                .rtm_scope = RT_SCOPE_LINK,
                                .rtm_type = RTN_UNICAST};
    autobuf struct buf body = {0};
    buf_append(&body, &route, sizeof(route));
    put_number(&body, RTA_DST, inet_addr(AGENT_HOST_ADDRESS));
    put_number(&body, RTA_OIF, if_nametoindex(AGENT_INTERFACE));
    put_attribute(&body, RTA_METRICS, metrics.data, metrics.size);
    autoclose int netlink = -1;
    return open_socket(AF_NETLINK, SOCK_RAW, &netlink, err) &&
           ask_kernel(netlink, RTM_NEWROUTE, NLM_F_CREATE, &body, err);
}

static bool configure_link(struct error *err)
{
    static const struct interface link = {AGENT_INTERFACE, AGENT_GUEST_ADDRESS, AGENT_HOST_ADDRESS,
                                          AGENT_HOST_MAC};
    return interface_configure(&link, err) && add_host_route(err);
}

static bool tune_namespace(struct error *err)
{
    return interface_disable_ipv6("default", err) &&
           /* After a restore the host picks its ports afresh, so old ones must be forgotten. */
           file_set(AT_FDCWD, "/proc/sys/net/ipv4/tcp_max_tw_buckets", "0", err) &&
           file_set(AT_FDCWD, "/proc/sys/net/ipv4/tcp_no_metrics_save", "1", err) &&
           file_set(AT_FDCWD, "/proc/sys/net/ipv4/tcp_slow_start_after_idle", "0", err);
}

/* Connections inherit the options. */
static bool start_listening(int *out, struct error *err)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX_SIZE},
        {IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {SOL_SOCKET, SO_SNDBUFFORCE, SEND_BUFFER_SIZE},
    };
    autoclose int listener = -1;
    if (!open_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, &listener, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (setsockopt(listener, options[i].level, options[i].name, &options[i].value,
                       sizeof(int)) < 0)
            return fail_errno(err, "set a socket option");
    struct sockaddr_in address = {AF_INET, htons(AGENT_PORT), {INADDR_ANY}};
    if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(listener, LISTEN_BACKLOG) < 0)
        return fail_errno(err, "listen for the host");
    *out = fd_move(&listener);
    return true;
}

/* The listening socket alone keeps the new namespace alive. */
static bool open_agent_link(int index, int *listener, struct error *err)
{
    autoclose int home = -1;
    autoclose int netlink = -1;
    return file_open(AT_FDCWD, "/proc/self/ns/net", O_RDONLY, &home, err) &&
           open_socket(AF_NETLINK, SOCK_RAW, &netlink, err) &&
           (unshare(CLONE_NEWNET) == 0 || fail_errno(err, "create a network namespace")) &&
           tune_namespace(err) && take_interface(netlink, index, err) &&
           start_listening(listener, err) && configure_link(err) &&
           (setns(home, CLONE_NEWNET) == 0 || fail_errno(err, "leave the agent's namespace"));
}

bool network_open(int *listener, struct error *err)
{
    autoclose int control = -1;
    if (!open_socket(AF_INET, SOCK_DGRAM, &control, err) || !bring_up_loopback(control, err))
        return false;
    struct ifreq interface;
    int index = find_interface(control, AGENT_GUEST_MAC, &interface);
    if (!index)
        return fail(err, ERR_NOT_FOUND, "no network interface has the address " AGENT_GUEST_MAC);
    if (!open_agent_link(index, listener, err))
        return false;

    if (!find_interface(control, EGRESS_GUEST_MAC, &interface))
        return true;
    text_copy(interface.ifr_newname, sizeof(interface.ifr_newname), EGRESS_INTERFACE);
    return (ioctl(control, SIOCSIFNAME, &interface) == 0 ||
            fail_errno(err, "name the interface " EGRESS_INTERFACE)) &&
           egress_open(err);
}
