/* Host names. Everything past these calls compares them with strcmp. */
#pragma once

#include "base/buf.h"
#include "gateway/address.h"

enum {
    HOST_SIZE = 254,
    HOST_MAX_LABEL = 63,
};

/*
 * Lower case, without the trailing dot. Labels hold letters, digits, '-' and '_'. A name whose last
 * label is a number is refused, as some resolver would take it for an address.
 */
MUST_USE bool name_normalise(char out[HOST_SIZE], struct slice text);
/* A name, or "*." and a name. */
MUST_USE bool pattern_normalise(char out[HOST_SIZE], struct slice text);
/* Both are normal. "*.a.test" covers every depth below a.test, but not a.test. */
bool pattern_matches(const char *pattern, const char *name);

struct host {
    char text[HOST_SIZE]; /* a normal name, or an address as address_format writes it */
    bool is_address;
    struct address address;
};

/* A name, or an address in any spelling that inet_aton or inet_pton takes. */
MUST_USE bool host_parse(struct slice text, struct host *out);
/* HOST[:PORT], with IPv6 in brackets. `*port` is 0 if there is none. */
MUST_USE bool host_parse_authority(struct slice text, struct host *out, uint16_t *port);
