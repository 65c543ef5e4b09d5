/* The messages of a TLS handshake that travel in the clear. Each may span many records. */
#pragma once

#include "gateway/host.h"

enum {
    HELLO_MAX_SIZE = 64 * KIB, /* with the headers of its records */

    RECORD_CHANGE_CIPHER = 20,
    RECORD_ALERT = 21,
    RECORD_HANDSHAKE = 22,
    RECORD_DATA = 23,
    TLS_MAJOR_VERSION = 3,
    CLIENT_HELLO = 1,
};

enum hello_state {
    HELLO_PARTIAL, /* only while there are fewer than HELLO_MAX_SIZE bytes */
    HELLO_WHOLE,
    HELLO_MALFORMED,
};

struct client_hello {
    char name[HOST_SIZE]; /* normal; "" if there is none, or it is no name */
    size_t size;          /* of its records */
};

/* Whatever two servers might read differently, such as a second name, is malformed. */
enum hello_state hello_parse_client(struct slice bytes, struct client_hello *out);
/* `*retry`: whether the server's first message asks for another ClientHello. */
enum hello_state hello_parse_server(struct slice bytes, bool *retry);
/*
 * The size of the whole records of other kinds that `bytes` starts with. `*more`: whether only an
 * unfinished one of those, or nothing, follows.
 */
size_t hello_other_records(struct slice bytes, bool *more);
