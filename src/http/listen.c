#include "http/server.h"

#include "base/text.h"

#include <netdb.h>
#include <sys/socket.h>

static bool describe(int fd, char bound[HTTP_ADDRESS_SIZE], struct error *err)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail_errno(err, "read the socket's address");
    text_format(bound, HTTP_ADDRESS_SIZE, address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
                port);
    return true;
}

static bool listen_on(const struct addrinfo *address, const char *name, int *out, struct error *err)
{
    int on = 1;
    autoclose int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
        *out = fd_move(&fd);
        return true;
    }
    if (errno == EADDRINUSE)
        return fail(err, ERR_CONFLICT, "another program is listening on %s", name);
    return fail_errno(err, "listen on %s", name);
}

bool http_listen(const char *address, int *out, char bound[HTTP_ADDRESS_SIZE], struct error *err)
{
    const char *colon = strrchr(address, ':');
    uint64_t port = 0;
    if (!colon || !text_to_number(colon + 1, UINT16_MAX, &port))
        return fail(err, ERR_INVALID, "'%s' is not an address and port, such as 127.0.0.1:8080",
                    address);
    bool bracketed = address[0] == '[' && colon[-1] == ']';
    autofree char *host = bracketed ? must_strndup(address + 1, (size_t)(colon - address) - 2)
                                    : must_strndup(address, (size_t)(colon - address));

    struct addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int problem = getaddrinfo(*host ? host : NULL, colon + 1, &hints, &found);
    if (problem)
        return fail(err, ERR_INVALID, "listen on %s: %s", address, gai_strerror(problem));
    autoclose int fd = -1;
    for (const struct addrinfo *next = found; next; next = next->ai_next)
        if (listen_on(next, address, &fd, err) || err->kind == ERR_CONFLICT)
            break;
    freeaddrinfo(found);
    if (fd < 0 || !describe(fd, bound, err))
        return false;
    *out = fd_move(&fd);
    return true;
}
