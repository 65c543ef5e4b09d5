#include "node/jail/egress.h"

#include "base/json.h"
#include "gateway/dialler/dialler.h"
#include "gateway/gateway.h"
#include "node/jail/privilege.h"
#include "node/jail/process.h"
#include "wire/machine.h"

#include <arpa/inet.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define OWN_NETWORK "/proc/self/ns/net"

enum {
    START_TIMEOUT_MS = 60000,
    JOIN_RETRY_MS = 1,
    DIALLER_MAX_FILE_SIZE = MIB,
    /* For hosts without cgroups. It counts every thread's whole stack, used or not. */
    GATEWAY_MAX_DATA_SIZE = KIB * MIB,
};

struct confinement {
    uid_t uid;
    rlim_t threads, files, file_size;
    const struct buf *filter;
};

static bool confine(struct confinement to, struct error *err)
{
    return process_limit(RLIMIT_CORE, 0, err) && process_limit(RLIMIT_NPROC, to.threads, err) &&
           process_limit(RLIMIT_NOFILE, to.files, err) &&
           process_limit(RLIMIT_FSIZE, to.file_size, err) && privilege_drop(to.uid, to.uid, err) &&
           filter_load(to.filter, err);
}

static _Noreturn void give_up(const struct error *why)
{
    fputs(why->text, stderr);
    _exit(1);
}

/* A jail that was only just launched may still be in the host's network. */
static bool join_network(int warden, struct error *err)
{
    struct wait wait = wait_for(START_TIMEOUT_MS);
    struct stat host, joined;
    if (stat(OWN_NETWORK, &host) < 0)
        return fail_errno(err, OWN_NETWORK);
    do {
        if (setns(warden, CLONE_NEWNET) < 0 || stat(OWN_NETWORK, &joined) < 0)
            return fail_errno(err, "enter the jail's network");
        if (joined.st_ino != host.st_ino)
            return true;
    } while (wait_sleep(JOIN_RETRY_MS, wait, err));
    return fail_wrap(err, "wait for the jail's network");
}

static bool open_port(int type, uint16_t port, int *out, struct error *err)
{
    const struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(EGRESS_HOST_ADDRESS)}};
    const int on = 1;
    *out = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* The link may not have its address yet, and an earlier gateway's connections may linger. */
    return (*out >= 0 && setsockopt(*out, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on)) == 0 &&
            (type == SOCK_DGRAM ||
             setsockopt(*out, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0) &&
            bind(*out, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
            (type == SOCK_DGRAM || listen(*out, GATEWAY_MAX_FLOWS) == 0)) ||
           fail_errno(err, "listen on port %u", port);
}

static bool confine_gateway(const struct jail_plan *plan, struct gateway_fds *fds,
                            struct error *err)
{
    uid_t pid = 0;
    json_object_seed(0); /* while there is a /dev/urandom */
    if (!process_host_pid(&pid, err) ||
        !file_set(AT_FDCWD, "/proc/self/oom_score_adj", JAIL_OOM_SCORE, err) ||
        !join_network(fds->jail, err) ||
        !open_port(SOCK_STREAM, GATEWAY_TCP_PORT, &fds->tcp, err) ||
        !open_port(SOCK_STREAM, GATEWAY_DNS_PORT, &fds->dns_tcp, err) ||
        !open_port(SOCK_DGRAM, GATEWAY_DNS_PORT, &fds->dns_udp, err))
        return false;
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWCGROUP) < 0)
        return fail_errno(err, "create namespaces");
    const int kept[] = {fds->tcp, fds->dns_tcp, fds->dns_udp, fds->control, fds->log, fds->jail};
    process_close_all_but(kept, COUNT_OF(kept));
    return root_enter_empty(err) && process_limit_data(GATEWAY_MAX_DATA_SIZE, err) &&
           confine((struct confinement){GATEWAY_UID_BASE + pid, GATEWAY_MAX_THREADS,
                                        GATEWAY_MAX_FDS, GATEWAY_MAX_FILE_SIZE,
                                        &plan->filters[FILTER_GATEWAY]},
                   err);
}

_Noreturn void egress_run_gateway(const struct jail_plan *plan, const struct passed_fds *fds,
                                  int warden)
{
    struct gateway_fds own = {
        .control = fds->fd[EGRESS_FD_CONTROL], .log = fds->fd[EGRESS_FD_DECISIONS], .jail = warden};
    struct error err;
    if (!process_detach(fds->fd[EGRESS_FD_NOTES], &err) || !confine_gateway(plan, &own, &err))
        give_up(&err);
    _exit(gateway_run(&own));
}

static bool receive_options(int server, struct dialler_options *out, struct error *err)
{
    autobuf struct buf packet = {0};
    if (!io_receive_packet(server, &packet, sizeof(*out), NULL, wait_for(START_TIMEOUT_MS), err))
        return false;
    if (packet.size != sizeof(*out))
        return fail(err, ERR_PROTOCOL, "the dialler's options are malformed");
    memcpy(out, packet.data, sizeof(*out));
    return true;
}

_Noreturn void egress_run_dialler(const struct jail_plan *plan, const struct passed_fds *fds)
{
    int server = fds->fd[EGRESS_FD_CONTROL];
    uid_t pid = 0;
    struct error err;
    if (!process_detach(fds->fd[EGRESS_FD_NOTES], &err) || !process_host_pid(&pid, &err))
        give_up(&err);
    process_close_all_but(&server, 1);
    struct dialler_options options;
    if (!confine((struct confinement){DIALLER_UID_BASE + pid, DIALLER_MAX_THREADS, DIALLER_MAX_FDS,
                                      DIALLER_MAX_FILE_SIZE, &plan->filters[FILTER_DIALLER]},
                 &err) ||
        !receive_options(server, &options, &err))
        give_up(&err);
    _exit(dialler_run(&options, server));
}
