#include "verify/network.h"

#include "base/file.h"
#include "base/program.h"
#include "base/text.h"
#include "node/vmm/vmm.h"
#include "verify/map.h"
#include "wire/machine.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define UPLINK "uplink"
#define CONTROL_LINK "control"

enum {
    IP_WAIT_MS = 120 * 1000,
    PACKET_BUFFER_SIZE = 8 * MIB,
};

/* Without ARP, a link addresses its frames to its own MAC, which both ends have. */
static const char hosts_settings[] =
    "link set lo up\n"
    "address add " LAB_SHARED_ADDRESS " dev lo\n"
    "address add " LAB_RESOLVER_ADDRESS " dev lo\n"
    "address add " LAB_BLOCKED_ADDRESS " dev lo\n"
    "address add " LAB_PRIVATE_ADDRESS " dev lo\n"
    "link set " UPLINK " address " LAB_MAC " arp off up\n"
    "route add " LAB_SERVER_ADDRESS " dev " UPLINK "\n"
    "link set " CONTROL_LINK " address " LAB_MAC " up\n"
    "route add " EGRESS_GUEST_ADDRESS " dev " CONTROL_LINK "\n"
    "neighbour add " EGRESS_GUEST_ADDRESS " lladdr " EGRESS_GUEST_MAC " dev " CONTROL_LINK "\n";

static const char server_settings[] = "link set lo up\n"
                                      "link set " UPLINK " address " LAB_MAC " arp off up\n"
                                      "address add " LAB_SERVER_ADDRESS " dev " UPLINK "\n"
                                      "route add default dev " UPLINK "\n";

static const char server_settings6[] = "address add " LAB_SERVER_ADDRESS6 " dev " UPLINK " nodad\n"
                                       "route add ::/0 dev " UPLINK "\n";

static bool configure(const char *settings, struct error *err)
{
    autoclose int batch = memfd_create("settings", 0);
    autofree char *path = must_format("/proc/self/fd/%d", batch);
    autobuf struct buf output = {0};
    return (batch >= 0 || fail_errno(err, "create a file in memory")) &&
           file_write_at(batch, settings, strlen(settings), 0, err) &&
           program_run((const char *[]){"ip", "-batch", path, NULL}, &output, wait_for(IP_WAIT_MS),
                       err);
}

/* A host may have IPv6 switched off, and then no server on it could send any. */
static bool configure_ipv6(struct error *err)
{
    static const char off[] = "/proc/sys/net/ipv6/conf/" UPLINK "/disable_ipv6";
    return !file_exists(AT_FDCWD, off) ||
           (file_set(AT_FDCWD, off, "0", err) && configure(server_settings6, err));
}

static bool open_tap(const char *name, int *out, struct error *err)
{
    struct ifreq request = {.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    text_copy(request.ifr_name, sizeof(request.ifr_name), name);
    return file_open(AT_FDCWD, "/dev/net/tun", O_RDWR | O_NONBLOCK, out, err) &&
           (ioctl(*out, TUNSETIFF, &request) == 0 || fail_errno(err, "create %s", name));
}

static bool enter_new_namespace(int *out, struct error *err)
{
    return (unshare(CLONE_NEWNET) == 0 || fail_errno(err, "create a network namespace")) &&
           file_open(AT_FDCWD, "/proc/self/ns/net", O_RDONLY, out, err);
}

bool network_enter(struct network *network, struct error *err)
{
    return (enter_new_namespace(&network->hosts_namespace, err) &&
            open_tap(UPLINK, &network->hosts_tap, err) &&
            open_tap(CONTROL_LINK, &network->control_tap, err) && configure(hosts_settings, err) &&
            enter_new_namespace(&network->server_namespace, err) &&
            open_tap(UPLINK, &network->server_tap, err) && configure(server_settings, err) &&
            configure_ipv6(err)) ||
           fail_wrap(err, "nothing was tried, for want of a closed network");
}

void network_close(struct network *network)
{
    fd_drop(&network->server_tap);
    fd_drop(&network->hosts_tap);
    fd_drop(&network->control_tap);
    fd_drop(&network->hosts_namespace);
    fd_drop(&network->server_namespace);
}

/* A socket stays in the namespace in which it was made. Only this thread visits. */
static bool socket_in(const struct network *network, int namespace, int domain, int type, int *out,
                      struct error *err)
{
    if (setns(namespace, CLONE_NEWNET) < 0)
        return fail_errno(err, "enter a network namespace");
    *out = socket(domain, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool made = *out >= 0 || fail_errno(err, "create a socket");
    if (setns(network->server_namespace, CLONE_NEWNET) < 0)
        return fail_errno(err, "return to the server's network namespace");
    return made;
}

bool network_listen(const struct network *network, int type, const char *address, uint16_t port,
                    int *out, struct error *err)
{
    autoclose int fd = -1;
    const struct sockaddr_in local = {AF_INET, htons(port), {inet_addr(address)}};
    if (!socket_in(network, network->hosts_namespace, AF_INET, type, &fd, err))
        return false;
    if (bind(fd, (const struct sockaddr *)&local, sizeof(local)) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return fail_errno(err, "listen on the lab's port %u", port);
    *out = fd_move(&fd);
    return true;
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

bool network_tap_guest(const struct network *network, int warden, int *out, struct error *err)
{
    autoclose int fd = -1;
    struct ifreq link = {.ifr_name = EGRESS_TAP};
    if (!socket_in(network, warden, AF_PACKET, SOCK_RAW, &fd, err))
        return false;
    if (ioctl(fd, SIOCGIFINDEX, &link) < 0)
        return fail_errno(err, "find a guest's link");
    const struct sockaddr_ll local = {AF_PACKET, htons(ETH_P_ALL), link.ifr_ifindex};
    if (!set_option(fd, SOL_PACKET, PACKET_VNET_HDR, 1) ||
        !set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) ||
        !set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, PACKET_BUFFER_SIZE) ||
        bind(fd, (const struct sockaddr *)&local, sizeof(local)) < 0)
        return fail_errno(err, "listen on a guest's link");
    *out = fd_move(&fd);
    return true;
}
