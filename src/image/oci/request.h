/* A GET that follows redirects and is tried again, for a registry and for its token service. */
#pragma once

#include "image/oci/transport.h"

enum {
    REQUEST_MAX_REDIRECTS = 8,
    /* Tries in a row that bring nothing new, and tries in all. */
    REQUEST_MAX_FRUITLESS_TRIES = 6,
    REQUEST_MAX_TRIES = 64,
    REQUEST_FIRST_PAUSE_MS = 250, /* it doubles */
    REQUEST_MAX_RETRY_AFTER_S = 60,
};

struct requester {
    struct transport *transport;
    bool plain_http; /* is allowed */
    void (*say)(void *context, const char *line);
    void *context;
};

/*
 * True for any last answer, also one that says to try again; `from` is who gave it. The
 * authorization goes to the first location's origin alone.
 */
MUST_USE bool request_get(const struct requester *requester, const struct get *get,
                          struct answer *out, struct origin *from, struct error *err);
