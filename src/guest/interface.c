#include "guest/interface.h"

#include "base/file.h"
#include "base/text.h"
#include "wire/machine.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/ether.h>
#include <sys/ioctl.h>

struct sockaddr ip_address(const char *text)
{
    union {
        struct sockaddr_in ip;
        struct sockaddr any;
    } address = {.ip = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr(text)}};
    return address.any;
}

bool interface_disable_ipv6(const char *name, struct error *err)
{
    autofree char *setting = must_format("/proc/sys/net/ipv6/conf/%s/disable_ipv6", name);
    return !file_exists(AT_FDCWD, setting) || file_set(AT_FDCWD, setting, "1", err);
}

bool interface_configure(const struct interface *interface, struct error *err)
{
    struct ifreq address = {.ifr_addr = ip_address(interface->address)};
    text_copy(address.ifr_name, sizeof(address.ifr_name), interface->name);
    struct ifreq netmask = address, up = address;
    netmask.ifr_netmask = ip_address(LINK_NETMASK);
    up.ifr_flags = (short)(IFF_UP | interface->flags);
    struct arpreq neighbour = {.arp_pa = ip_address(interface->host_address),
                               .arp_ha.sa_family = ARPHRD_ETHER,
                               .arp_flags = ATF_COM | ATF_PERM};
    text_copy(neighbour.arp_dev, sizeof(neighbour.arp_dev), interface->name);
    memcpy(neighbour.arp_ha.sa_data, ether_aton(interface->host_mac), ETH_ALEN);
    autoclose int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return (control >= 0 && ioctl(control, SIOCSIFADDR, &address) == 0 &&
            ioctl(control, SIOCSIFNETMASK, &netmask) == 0 &&
            ioctl(control, SIOCSIFFLAGS, &up) == 0 && ioctl(control, SIOCSARP, &neighbour) == 0) ||
           fail_errno(err, "configure %s", interface->name);
}
