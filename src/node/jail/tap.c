#include "node/jail/tap.h"

#include "base/text.h"
#include "node/vmm/vmm.h"
#include "wire/machine.h"

#include <arpa/inet.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/ether.h>
#include <sys/ioctl.h>

static const struct link {
    const char *name;
    const char *host_address, *host_mac;
    const char *guest_address, *guest_mac;
} links[TAP_COUNT] = {
    [TAP_AGENT] = {AGENT_TAP, AGENT_HOST_ADDRESS, AGENT_HOST_MAC, AGENT_GUEST_ADDRESS,
                   AGENT_GUEST_MAC},
    [TAP_EGRESS] = {EGRESS_TAP, EGRESS_HOST_ADDRESS, EGRESS_HOST_MAC, EGRESS_GUEST_ADDRESS,
                    EGRESS_GUEST_MAC},
};

static struct sockaddr ip_address(const char *text)
{
    union {
        struct sockaddr_in ip;
        struct sockaddr any;
    } address = {.ip = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text)}};
    return address.any;
}

static struct sockaddr mac_address(const char *text)
{
    struct sockaddr address = {.sa_family = ARPHRD_ETHER};
    ether_aton_r(text, (struct ether_addr *)address.sa_data);
    return address;
}

static bool change(int fd, const struct link *link, unsigned long request, struct ifreq setting)
{
    text_copy(setting.ifr_name, sizeof(setting.ifr_name), link->name);
    return ioctl(fd, request, &setting) == 0;
}

static bool configure(const struct link *link, struct error *err)
{
    /* A namespace inherits forwarding from the host. A kernel without IPv6 has no such setting. */
    autofree char *no_ipv6 = must_format("/proc/sys/net/ipv6/conf/%s/disable_ipv6", link->name);
    autofree char *forwarding = must_format("/proc/sys/net/ipv4/conf/%s/forwarding", link->name);
    if ((file_exists(AT_FDCWD, no_ipv6) && !file_set(AT_FDCWD, no_ipv6, "1", err)) ||
        !file_set(AT_FDCWD, forwarding, "0", err))
        return false;

    /* A fixed neighbour saves a restored guest one round trip. */
    struct arpreq neighbour = {.arp_pa = ip_address(link->guest_address),
                               .arp_ha = mac_address(link->guest_mac),
                               .arp_flags = ATF_PERM | ATF_COM};
    text_copy(neighbour.arp_dev, sizeof(neighbour.arp_dev), link->name);
    autoclose int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool done =
        fd >= 0 &&
        change(fd, link, SIOCSIFHWADDR,
               (struct ifreq){.ifr_hwaddr = mac_address(link->host_mac)}) &&
        change(fd, link, SIOCSIFADDR, (struct ifreq){.ifr_addr = ip_address(link->host_address)}) &&
        change(fd, link, SIOCSIFNETMASK, (struct ifreq){.ifr_netmask = ip_address(LINK_NETMASK)}) &&
        change(fd, link, SIOCSIFFLAGS, (struct ifreq){.ifr_flags = IFF_UP}) &&
        ioctl(fd, SIOCSARP, &neighbour) == 0;
    return done || fail_errno(err, "configure %s", link->name);
}

bool tap_create(enum tap tap, uid_t owner, int *out, struct error *err)
{
    const struct link *link = &links[tap];
    autoclose int fd = -1;
    if (!file_open(AT_FDCWD, "/dev/net/tun", O_RDWR | O_NONBLOCK, &fd, err))
        return false;
    if (!change(fd, link, TUNSETIFF,
                (struct ifreq){.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR}) ||
        ioctl(fd, TUNSETOWNER, (unsigned long)owner) < 0 || ioctl(fd, TUNSETPERSIST, 1UL) < 0)
        return fail_errno(err, "create %s", link->name);
    if (!configure(link, err))
        return false;
    *out = fd_move(&fd);
    return true;
}

bool taps_await_running(struct wait wait, struct error *err)
{
    autoclose int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    for (const struct link *link = links; link < links + TAP_COUNT;) {
        struct ifreq state = {0};
        text_copy(state.ifr_name, sizeof(state.ifr_name), link->name);
        if (fd < 0 || ioctl(fd, SIOCGIFFLAGS, &state) < 0)
            return fail_errno(err, "examine %s", link->name);
        if (state.ifr_flags & IFF_RUNNING)
            link++;
        else if (!wait_sleep(1, wait, err))
            return fail_wrap(err, "wait for %s to come up", link->name);
    }
    return true;
}
