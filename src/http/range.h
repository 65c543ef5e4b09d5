/* The Range header of a request. */
#pragma once

#include "base/scope.h"

struct http_range {
    int64_t offset;  /* below 0: from the end */
    uint64_t length; /* 0 is up to the end */
};

/* False for anything but one range of bytes. A server may ignore those, and send everything. */
MUST_USE bool http_parse_range(const char *header, struct http_range *out);
