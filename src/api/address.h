/* How a request to the data plane names a sandbox and a port: in two headers, or in its Host. */
#pragma once

#include "base/id.h"
#include "http/head.h"

/* Of a host with its port. */
#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789.-_:[]"

enum {
    ENVD_PORT = 49983
};

/* An id as E2B's clients and DNS labels need it: the UUID's digits alone. */
void id_compact(const char *id, char out[ID_SIZE]);
/* From that form or the usual one, in any letter case. False if it is neither. */
bool id_expand(const char *text, const char *prefix, char out[ID_SIZE]);

struct guest_address {
    char given_id[ID_SIZE];   /* printable, and cut to fit: for messages */
    char sandbox_id[ID_SIZE]; /* "" if that is no id */
    uint16_t port;            /* 0 if that is no port */
};

/* False if the request names no sandbox. */
bool guest_address_of(const struct http_headers *headers, const char *domain,
                      struct guest_address *out);
/* Whether its Host is "api." and the domain. */
bool addressed_to_api(const struct http_headers *headers, const char *domain);
