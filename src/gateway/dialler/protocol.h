/*
 * Each request is one packet with one descriptor, a socket on which the one reply is sent. So
 * threads can share a channel, and closing that socket abandons the request.
 */
#pragma once

#include "wire/wire.h"

enum {
    DIALLER_VERSION = 1
};

enum {
    DIALLER_OPEN_CHANNEL = 16, /* from the server only: RANGE* -> a descriptor */
    DIALLER_RESOLVE,           /* HOST -> TTL, ADDRESS* */
    DIALLER_CONNECT,           /* HOST, PORT, EARLY? -> a descriptor */
};

enum {
    TAG_HOST = 16,
    TAG_PORT,
    TAG_TTL,
    TAG_ADDRESS,
    TAG_RANGE,
    TAG_EARLY, /* the socket may come while it is still connecting */
};
