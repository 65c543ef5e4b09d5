/*
 * A whole gateway on a thread, between sockets that the test holds. The test also plays the
 * dialler, so nothing is resolved or dialled. Include unit.h first.
 */
#pragma once

#include "base/text.h"
#include "gateway/decisions.h"
#include "gateway/dialler/protocol.h"
#include "gateway/gateway.h"
#include "gateway/host.h"

#include <sys/mman.h>

#define SOON wait_for(20000)

static struct {
    struct gateway_fds fds;
    int origins; /* a listener */
    int dialler[2];
    uint16_t port;
    pthread_t thread;
} rig;

static struct error problem;

static inline int bound(int family, int type)
{
    int fd = socket(family, type | SOCK_NONBLOCK, 0);
    /* A Unix socket is given an unused abstract name. */
    struct sockaddr_in address = {(sa_family_t)family, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = family == AF_UNIX ? sizeof(sa_family_t) : sizeof(address);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    assert_true(type == SOCK_DGRAM || listen(fd, SOMAXCONN) == 0);
    return fd;
}

static inline int connect_like(int listener, int type)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    int fd = socket(address.ss_family, type | SOCK_NONBLOCK, 0);
    assert_true(connect(fd, (struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS);
    assert_true(wait_fd(fd, POLLOUT, SOON, &problem));
    return fd;
}

static inline void *run_gateway(void *unused)
{
    gateway_run(&rig.fds);
    return unused;
}

static inline int rig_start(void **state)
{
    (void)state;
    rig.fds = (struct gateway_fds){.tcp = bound(AF_INET, SOCK_STREAM),
                                   .dns_tcp = bound(AF_INET, SOCK_STREAM),
                                   .dns_udp = bound(AF_INET, SOCK_DGRAM),
                                   .control = bound(AF_UNIX, SOCK_SEQPACKET),
                                   .log = memfd_create("log", 0)};
    rig.origins = bound(AF_INET, SOCK_STREAM);
    struct sockaddr_in address = {0};
    getsockname(rig.fds.tcp, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    rig.port = ntohs(address.sin_port);
    return !event_open(&rig.fds.jail, &problem) ||
           socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, rig.dialler) ||
           pthread_create(&rig.thread, NULL, run_gateway, NULL);
}

static inline int rig_stop(void **state)
{
    (void)state;
    event_raise(rig.fds.jail);
    return pthread_join(rig.thread, NULL);
}

/* Denies all but this, on the gateway's own port: with no redirect, that is where flows go. */
static inline void allow_only(const char *kind, const char *subject)
{
    json_auto_t *json = json_pack("{s{s{ss s[{ss s[i]}]}}}", "policy", "egress", "default_action",
                                  "deny", "allow", kind, subject, "ports", rig.port);
    autobuf struct buf text = {0};
    json_append(&text, json);
    autoclose int control = connect_like(rig.fds.control, SOCK_SEQPACKET);
    assert_true(gateway_configure(control, buf_slice(&text), rig.dialler[0], -1, SOON, &problem));
}

static inline bool is_quiet(int fd)
{
    return !wait_fd(fd, POLLIN, wait_for(0), &problem);
}

/* Answers the dialler's next request, with an address or else with the socket `fd`. */
static inline void answer_dial(uint16_t type, const char *host, const char *address, int fd)
{
    autopacket struct wire_packet request = {0};
    char asked[HOST_SIZE];
    assert_true(wire_receive(rig.dialler[1], &request, SOON, &problem));
    assert_int_equal(request.message.type, type);
    assert_true(wire_text(&request.message, TAG_HOST, asked, sizeof(asked)));
    assert_string_equal(asked, host);
    autobuf struct buf reply = {0};
    size_t start = wire_begin(&reply, WIRE_OK);
    struct address found;
    if (address && address_parse(address, &found))
        wire_put_bytes(&reply, TAG_ADDRESS, (struct slice){found.byte, sizeof(found)});
    wire_end(&reply, start);
    assert_true(io_send_packet(request.fds.fd[0], buf_slice(&reply),
                               &(struct passed_fds){{fd}, fd >= 0}, SOON, &problem));
}

/* The origin's end of the connection that the gateway asks for next. */
static inline int expect_connect(const char *address)
{
    autoclose int theirs = connect_like(rig.origins, SOCK_STREAM);
    assert_true(wait_fd(rig.origins, POLLIN, SOON, &problem));
    int ours = accept4(rig.origins, NULL, NULL, SOCK_NONBLOCK);
    answer_dial(DIALLER_CONNECT, address, NULL, theirs);
    return ours;
}

static inline void say(int fd, struct slice bytes)
{
    assert_true(io_write_all(fd, bytes.data, bytes.size, SOON, &problem));
}

static inline void hear(int fd, struct slice bytes)
{
    autofree uint8_t *heard = must_alloc(bytes.size);
    assert_true(io_read_all(fd, heard, bytes.size, SOON, &problem));
    assert_memory_equal(heard, bytes.data, bytes.size);
}

/* 0 for a clean end, else the errno. No byte may come first. */
static inline int ending_of(int fd)
{
    uint8_t byte = 0;
    size_t got = 0;
    if (!io_read_some(fd, &byte, 1, &got, SOON, &problem))
        return problem.sys ? problem.sys : ETIMEDOUT;
    assert_int_equal(got, 0);
    return 0;
}

static inline void expect_last_decision(const char *host, const char *reason)
{
    json_auto_t *entries = NULL;
    assert_true(
        decisions_read(rig.fds.log, decisions_last(rig.fds.log) - 1, 1, &entries, &problem));
    assert_string_equal(json_text_at(json_array_get(entries, 0), "host"), host);
    assert_string_equal(json_text_at(json_array_get(entries, 0), "reason"), reason);
}
