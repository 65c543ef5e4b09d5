/* Tells systemd how the server is doing, as sd_notify(3) describes. */
#pragma once

#include "base/scope.h"

/* A socket to $NOTIFY_SOCKET, which no other program inherits; or -1. */
int notify_open(void);
/* Lines of NAME=value. It never waits, and does nothing with -1. */
PRINTF_LIKE(2) void notify(int socket, const char *format, ...);
