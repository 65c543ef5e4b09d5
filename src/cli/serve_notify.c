#include "cli/serve_notify.h"

#include "base/log.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_VARIABLE "NOTIFY_SOCKET"

enum {
    NOTICE_MAX_SIZE = KIB
};

int notify_open(void)
{
    const char *name = getenv(SOCKET_VARIABLE);
    if (!name || !*name)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    bool usable =
        strchr("/@", *name) && text_copy(address.sun_path, sizeof(address.sun_path), name);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
    if (*name == '@')
        address.sun_path[0] = '\0';
    autoclose int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!usable || fd < 0 || connect(fd, (struct sockaddr *)&address, size) < 0) {
        log_warning("$" SOCKET_VARIABLE " %s: %s", name,
                    usable ? strerror(errno) : "not the name of a Unix socket");
        fd_drop(&fd);
    }
    unsetenv(SOCKET_VARIABLE);
    return fd_move(&fd);
}

void notify(int socket, const char *format, ...)
{
    if (socket < 0)
        return;
    char notice[NOTICE_MAX_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(notice, sizeof(notice), format, arguments);
    va_end(arguments);
    if (send(socket, notice, strlen(notice), MSG_NOSIGNAL) < 0)
        log_warning("notify the service manager: %s", strerror(errno));
}
