#include "guest/egress_reset.h"

#include "base/reader.h"
#include "wire/machine.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

enum {
    LISTING_CHUNK_SIZE = 32 * KIB,
    /* In these, a program may be waiting for the peer. In the others it has been told of the end.
     */
    WAITING_STATES = 1 << TCP_ESTABLISHED | 1 << TCP_FIN_WAIT1 | 1 << TCP_FIN_WAIT2,
};

static bool send_request(int netlink, uint16_t type, uint16_t flags, struct inet_diag_req_v2 body,
                         struct error *err)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof(request), type, NLM_F_REQUEST | flags}, body};
    request.body.sdiag_protocol = IPPROTO_TCP;
    return send(netlink, &request, sizeof(request), 0) >= 0 || fail_errno(err, "ask the kernel");
}

/* An IPv6 socket, such as each of Java's, holds an IPv4 address in its last word. */
static bool leads_outside(const struct inet_diag_msg *connection)
{
    size_t word = connection->idiag_family == AF_INET ? 0 : 3;
    in_addr_t own = inet_addr(EGRESS_GUEST_ADDRESS);
    return connection->id.idiag_src[word] == own && connection->id.idiag_dst[word] != own;
}

static bool take(struct reader *reader, void *out, size_t size)
{
    struct slice bytes = rd_take(reader, size);
    if (!reader->bad)
        memcpy(out, bytes.data, size);
    return !reader->bad;
}

static bool abort_listed(struct slice chunk, int aborter, bool *done, struct error *err)
{
    struct reader messages = rd_start(chunk);
    for (struct nlmsghdr header; take(&messages, &header, sizeof(header));) {
        struct reader body =
            rd_start(rd_take(&messages, NLMSG_ALIGN(header.nlmsg_len) - sizeof(header)));
        struct inet_diag_msg connection;
        *done = header.nlmsg_type != SOCK_DIAG_BY_FAMILY;
        if (!*done && take(&body, &connection, sizeof(connection)) && leads_outside(&connection) &&
            !send_request(aborter, SOCK_DESTROY, 0,
                          (struct inet_diag_req_v2){.sdiag_family = connection.idiag_family,
                                                    .id = connection.id},
                          err))
            return false;
    }
    return true;
}

static bool reset_family(uint8_t family, int lister, int aborter, struct error *err)
{
    struct inet_diag_req_v2 query = {.sdiag_family = family, .idiag_states = WAITING_STATES};
    if (!send_request(lister, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, query, err))
        return false;
    autofree uint8_t *chunk = must_alloc(LISTING_CHUNK_SIZE);
    for (bool done = false; !done;) {
        /* The kernel has the next chunk ready by the time that it hands over the last. */
        ssize_t size = recv(lister, chunk, LISTING_CHUNK_SIZE, MSG_DONTWAIT);
        if (size <= 0)
            return fail_errno(err, "list the connections");
        if (!abort_listed((struct slice){chunk, (size_t)size}, aborter, &done, err))
            return false;
    }
    return true;
}

bool egress_reset_connections(struct error *err)
{
    autoclose int lister = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    autoclose int aborter = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (lister < 0 || aborter < 0)
        return fail_errno(err, "create a socket to list connections");
    return reset_family(AF_INET, lister, aborter, err) &&
           reset_family(AF_INET6, lister, aborter, err);
}
