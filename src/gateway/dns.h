/* A guest's DNS queries, and the replies to them. No byte of a query is ever forwarded. */
#pragma once

#include "gateway/dialler/dialler.h"

enum {
    DNS_MAX_QUERY = 4 * KIB,
    DNS_MAX_QUESTION = 255 + 4,
};

enum dns_code {
    DNS_OK,
    DNS_MALFORMED,
    DNS_FAILED,
    DNS_NO_SUCH_NAME,
    DNS_UNSUPPORTED,
};

struct dns_query {
    uint16_t id, flags;
    enum dns_code problem; /* unless DNS_OK, the reply; the name is then only good for a log */
    char name[HOST_SIZE];  /* normal */
    bool wants_ipv4;
    uint8_t question[DNS_MAX_QUESTION]; /* as asked, to be repeated */
    size_t question_size;
};

/* False if the message deserves no reply at all. */
MUST_USE bool dns_parse_query(struct slice message, struct dns_query *out);
/* Appends a reply of at most 512 bytes, with the IPv4 addresses of `answer`, which may be NULL. */
void dns_put_reply(struct buf *out, const struct dns_query *query, enum dns_code code,
                   const struct resolution *answer);
