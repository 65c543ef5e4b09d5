#include "gateway/gateway.h"

#include "base/log.h"
#include "base/text.h"
#include "gateway/control.h"
#include "gateway/thread.h"
#include "wire/machine.h"

#include <fcntl.h>
#include <netinet/tcp.h>

enum {
    PAUSE_WHEN_SHORT_MS = 50
};

_Static_assert(DECISIONS_SIZE + ANSWERS_MAX_SIZE <= GATEWAY_MAX_FILE_SIZE, "both share the file");

static bool prepare(struct gateway *gateway, const struct gateway_fds *fds, struct error *err)
{
    threads_prepare();
    gateway->log = decisions_open(fds->log);
    gateway->answers = answers_open(fds->log, DECISIONS_SIZE);
    IGNORE(address_parse(EGRESS_HOST_ADDRESS, &gateway->own_address));
    /* Accepted sockets inherit these. A host's BBR would pace the guest's link with timers. */
    setsockopt(fds->tcp, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fds->tcp, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof("reno"));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "create a pipe");
    close(ends[0]);
    gateway->dead_fd = ends[1];
    return config_parse(text_slice("{}"), -1, -1, NULL, &gateway->config, err);
}

static int accept_from(const struct pollfd *listener)
{
    if (!listener->revents)
        return -1;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct error ignored;
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED)
        IGNORE(wait_sleep(PAUSE_WHEN_SHORT_MS, wait_until_canceled(-1), &ignored));
    return fd;
}

static bool serve(struct gateway *gateway, const struct gateway_fds *fds, struct error *err)
{
    enum {
        CONTROL,
        TCP,
        DNS_TCP,
        DNS_UDP
    };
    struct pollfd ready[] = {[CONTROL] = {fds->control, POLLIN},
                             [TCP] = {fds->tcp, POLLIN},
                             [DNS_TCP] = {fds->dns_tcp, POLLIN},
                             [DNS_UDP] = {fds->dns_udp, POLLIN}};
    while (wait_any(ready, COUNT_OF(ready), wait_until_canceled(fds->jail), err)) {
        autoclose int client = accept_from(&ready[CONTROL]);
        if (client >= 0)
            control_serve(gateway, client);
        int guest = accept_from(&ready[TCP]);
        if (guest >= 0)
            connection_start(gateway, guest, passage_serve);
        guest = accept_from(&ready[DNS_TCP]);
        if (guest >= 0)
            connection_start(gateway, guest, lookup_serve_stream);
        if (ready[DNS_UDP].revents)
            lookup_serve_datagram(gateway, fds->dns_udp);
    }
    return err->kind == ERR_CANCELED;
}

int gateway_run(const struct gateway_fds *fds)
{
    /* Static, as threads may outlive this call. */
    static struct gateway gateway = {.lock = PTHREAD_MUTEX_INITIALIZER,
                                     .connection_ended = PTHREAD_COND_INITIALIZER};
    struct error err;
    if (prepare(&gateway, fds, &err) && serve(&gateway, fds, &err))
        return EXIT_SUCCESS;
    log_error("gateway: %s", err.text);
    return EXIT_FAILURE;
}
