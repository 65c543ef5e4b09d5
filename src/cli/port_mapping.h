/* An operand of `port-forward`. No I/O. */
#pragma once

#include "base/error.h"

enum {
    PORT_MAPPING_ADDRESS_SIZE = 272
};

struct port_mapping {
    char local[PORT_MAPPING_ADDRESS_SIZE]; /* as for http_listen */
    uint16_t remote;
};

/* [ADDR:][LOCAL:]REMOTE. An empty LOCAL is 0, and an IPv6 address goes in brackets. */
MUST_USE bool port_mapping_parse(const char *text, struct port_mapping *out, struct error *err);
