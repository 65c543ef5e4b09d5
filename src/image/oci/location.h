/* A URL that a registry may send us to. No I/O. */
#pragma once

#include "base/error.h"
#include "gateway/host.h"

enum {
    LOCATION_MAX_SIZE = 16 * KIB
};

struct origin {
    bool secure;
    struct host host;
    uint16_t port;
    char name[HOST_SIZE + sizeof("[]:65535")]; /* for messages: a URL's query may be a secret */
};

/* Start from {0}. */
struct location {
    char *url;
    struct origin origin;
};

#define autolocation __attribute__((cleanup(location_free)))
void location_free(struct location *location);

/* Moves to `url`, which may be relative to where it is. HTTP or HTTPS, without a login. */
MUST_USE bool location_move(struct location *location, const char *url, struct error *err);
bool origin_equal(const struct origin *a, const struct origin *b);
