/* IP addresses and ranges, and which of them no sandbox may reach. */
#pragma once

#include "base/scope.h"

#include <netinet/in.h>
#include <sys/socket.h>

enum {
    ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN,
    CIDR_TEXT_SIZE = ADDRESS_TEXT_SIZE + sizeof("/128"),
    IPV4_SIZE = 4,
};

/* IPv4 is held as ::ffff:a.b.c.d, so that the two spellings cannot be told apart. */
struct address {
    uint8_t byte[16];
};

struct cidr {
    struct address base;
    unsigned bits; /* of all 128 */
};

struct address address_from_ipv4(const void *four_bytes);
/* Its four bytes, or NULL if it is no IPv4 address. */
const uint8_t *address_ipv4(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
/* Dotted decimal without leading zeros, or IPv6 without brackets or a zone. */
MUST_USE bool address_parse(const char *text, struct address *out);
void address_format(char out[ADDRESS_TEXT_SIZE], const struct address *address);
/* False for a family other than IPv4 and IPv6. `port` may be NULL. */
MUST_USE bool address_from_socket(const struct sockaddr *from, struct address *out, uint16_t *port);
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out);

/* ADDRESS/BITS, or an address alone. Bits past the prefix are cleared. */
MUST_USE bool cidr_parse(const char *text, struct cidr *out);
void cidr_format(char out[CIDR_TEXT_SIZE], const struct cidr *range);
/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool cidr_holds(const struct cidr *range, const struct address *address);
/* Also if `address` carries an IPv4 address of the range, as NAT64 and tunnels do. */
bool cidr_reaches(const struct cidr *range, const struct address *address);

/* The kind of blocked range that `address` leads to, such as "loopback"; NULL if it is public. */
const char *address_blocked(const struct address *address);
/* Whether it leads to a cloud's metadata or credentials, which no setting opens. */
bool address_is_platform(const struct address *address);
