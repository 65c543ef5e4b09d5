/* A way to the test's PostgreSQL that can be broken: a Unix socket in a folder of its own. */
#pragma once

#include "../unit/database.h"

#include "base/file.h"
#include "base/id.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    RELAY_MAX_FDS = 256,
    RELAY_TICK_MS = 5,
};

enum relay_order {
    RELAY_DONE,
    RELAY_CUT,  /* closes its connections, and each new one */
    RELAY_MEND, /* takes new ones again */
    RELAY_MUTE, /* its present connections stay open, and carry nothing any more */
    RELAY_END,
};

static struct {
    char folder[ID_SIZE], url[sizeof(test_database) + 2 * ID_SIZE];
    struct sockaddr_storage server;
    socklen_t server_size;
    pthread_t thread;
    atomic_int order;
    bool refusing;
    struct pollfd fds[RELAY_MAX_FDS]; /* the listener, one unused, and then pairs */
    size_t count, first_heard;
} relay;

static inline void relay_accept(void)
{
    autoclose int client = accept(relay.fds[0].fd, NULL, NULL);
    autoclose int server = socket(relay.server.ss_family, SOCK_STREAM, 0);
    if (relay.refusing || relay.count == RELAY_MAX_FDS ||
        connect(server, (struct sockaddr *)&relay.server, relay.server_size) < 0)
        return;
    relay.fds[relay.count++] = (struct pollfd){fd_move(&client), POLLIN};
    relay.fds[relay.count++] = (struct pollfd){fd_move(&server), POLLIN};
}

static inline void relay_carry(size_t from)
{
    char data[16 * KIB];
    ssize_t size = read(relay.fds[from].fd, data, sizeof(data));
    if (size > 0 && send(relay.fds[from ^ 1].fd, data, (size_t)size, MSG_NOSIGNAL) == size)
        return;
    fd_drop(&relay.fds[from].fd);
    fd_drop(&relay.fds[from ^ 1].fd);
}

static inline void *relay_run(void *unused)
{
    for (int order = RELAY_DONE; order != RELAY_END;) {
        struct pollfd fds[RELAY_MAX_FDS];
        size_t count = relay.count;
        for (size_t i = 0; i < count; i++)
            fds[i] = i && i < relay.first_heard ? (struct pollfd){-1} : relay.fds[i];
        poll(fds, count, RELAY_TICK_MS);
        for (size_t i = 2; i < count; i++)
            if (fds[i].revents && relay.fds[i].fd >= 0)
                relay_carry(i);
        if (fds[0].revents)
            relay_accept();
        if ((order = relay.order) == RELAY_DONE)
            continue;
        relay.refusing = order == RELAY_CUT || order == RELAY_END;
        while (relay.refusing && relay.count > 2)
            fd_drop(&relay.fds[--relay.count].fd);
        relay.first_heard = order == RELAY_MUTE ? relay.count : 0;
        relay.order = RELAY_DONE;
    }
    return unused;
}

static inline void relay_do(enum relay_order order)
{
    relay.order = order;
    while (relay.order != RELAY_DONE)
        poll(NULL, 0, 1);
}

static inline void relay_start(void)
{
    memset(&relay, 0, sizeof(relay));
    PGconn *connection = PQconnectdb(test_database);
    relay.server_size = sizeof(relay.server);
    assert_int_equal(
        getpeername(PQsocket(connection), (struct sockaddr *)&relay.server, &relay.server_size), 0);
    PQfinish(connection);

    text_copy(relay.folder, ID_SIZE, "/tmp/airlock-unit-XXXXXX");
    assert_non_null(mkdtemp(relay.folder));
    struct sockaddr_un address = {AF_UNIX};
    text_format(address.sun_path, sizeof(address.sun_path), "%s/.s.PGSQL.1", relay.folder);
    text_format(relay.url, sizeof(relay.url), "%s&host=%s&port=1", test_database, relay.folder);
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_true(bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
                listen(fd, RELAY_MAX_FDS) == 0);
    relay.fds[0] = (struct pollfd){fd, POLLIN};
    relay.fds[1].fd = -1;
    relay.count = 2;
    assert_int_equal(pthread_create(&relay.thread, NULL, relay_run, NULL), 0);
}

static inline void relay_stop(void)
{
    relay_do(RELAY_END);
    pthread_join(relay.thread, NULL);
    fd_drop(&relay.fds[0].fd);
    assert_true(file_remove_tree(AT_FDCWD, relay.folder, &(struct error){0}));
}
