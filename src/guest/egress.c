#include "guest/egress.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/figure.h"
#include "guest/files.h"
#include "guest/interface.h"
#include "wire/machine.h"

#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#define RESOLVER_TEXT "nameserver " EGRESS_HOST_ADDRESS "\n"

/* Opened at boot, as the workload may rename the interface or mount over /sys. */
static int counters = -1;

static bool add_default_route(struct error *err)
{
    struct rtentry route = {.rt_dst = ip_address("0.0.0.0"),
                            .rt_genmask = ip_address("0.0.0.0"),
                            .rt_gateway = ip_address(EGRESS_HOST_ADDRESS),
                            .rt_flags = RTF_UP | RTF_GATEWAY};
    autoclose int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return (control >= 0 && ioctl(control, SIOCADDRT, &route) == 0) ||
           fail_errno(err, "add the default route");
}

bool egress_open(struct error *err)
{
    static const struct interface link = {EGRESS_INTERFACE, EGRESS_GUEST_ADDRESS,
                                          EGRESS_HOST_ADDRESS, EGRESS_HOST_MAC, IFF_MULTICAST};
    if (!interface_disable_ipv6(link.name, err) || !interface_configure(&link, err) ||
        !add_default_route(err))
        return false;
    counters = open("/sys/class/net/" EGRESS_INTERFACE "/statistics", O_PATH | O_CLOEXEC);
    return true;
}

bool egress_name_resolver(const char *path, bool keep_edits, struct error *err)
{
    struct stat status;
    if (keep_edits && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size)
        return true;
    /* This replaces a link too, which in many images leads to a resolver that does not run. */
    return files_put(path, text_slice(RESOLVER_TEXT), 0644, err);
}

void egress_measure(struct agent_stats *stats)
{
    stats->network_tx_bytes = figure_read(counters, "tx_bytes", "", 0);
    stats->network_rx_bytes = figure_read(counters, "rx_bytes", "", 0);
}
