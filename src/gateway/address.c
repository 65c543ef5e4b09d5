#include "gateway/address.h"

#include "base/text.h"

#include <arpa/inet.h>

enum {
    IPV4_OFFSET = 12,
    IPV4_BITS = 8 * IPV4_OFFSET,
    ALL_BITS = 128,
    MAX_CARRIED = 2,
};

#define IPV4_RANGE(a, b, c, d, bits)                                                               \
    {                                                                                              \
        {{[10] = 0xff, 0xff, a, b, c, d}}, IPV4_BITS + (bits)                                      \
    }
#define IPV6_RANGE(bits, ...)                                                                      \
    {                                                                                              \
        {{__VA_ARGS__}}, bits                                                                      \
    }

static const struct cidr all_ipv4 = IPV4_RANGE(0, 0, 0, 0, 0);
static const struct cidr global_unicast = IPV6_RANGE(3, 0x20);
static const struct cidr nat64 = IPV6_RANGE(96, 0x00, 0x64, 0xff, 0x9b);
static const struct cidr six_to_four = IPV6_RANGE(16, 0x20, 0x02);
static const struct cidr teredo = IPV6_RANGE(32, 0x20, 0x01);

/* Of IPv6, all else outside global unicast is blocked too. */
static const struct {
    struct cidr range;
    const char *kind;
} blocks[] = {
    {IPV4_RANGE(0, 0, 0, 0, 8), "unspecified"},
    {IPV4_RANGE(10, 0, 0, 0, 8), "private"},
    {IPV4_RANGE(100, 64, 0, 0, 10), "carrier-grade NAT"},
    {IPV4_RANGE(127, 0, 0, 0, 8), "loopback"},
    {IPV4_RANGE(168, 63, 129, 16, 32), "cloud platform"}, /* Azure's, though it looks public */
    {IPV4_RANGE(169, 254, 0, 0, 16), "link-local"},
    {IPV4_RANGE(172, 16, 0, 0, 12), "private"},
    {IPV4_RANGE(192, 0, 0, 0, 24), "reserved"},
    {IPV4_RANGE(192, 88, 99, 0, 24), "reserved"},
    {IPV4_RANGE(192, 168, 0, 0, 16), "private"},
    {IPV4_RANGE(198, 18, 0, 0, 15), "reserved"},
    {IPV4_RANGE(224, 0, 0, 0, 4), "multicast"},
    {IPV4_RANGE(240, 0, 0, 0, 4), "reserved"},
    {IPV6_RANGE(128, 0), "unspecified"},
    {IPV6_RANGE(128, [15] = 1), "loopback"},
    {IPV6_RANGE(23, 0x20, 0x01), "reserved"},
    {IPV6_RANGE(7, 0xfc), "private"},
    {IPV6_RANGE(10, 0xfe, 0x80), "link-local"},
    {IPV6_RANGE(8, 0xff), "multicast"},
};

static const struct cidr platform[] = {
    IPV4_RANGE(169, 254, 169, 0, 24),       /* metadata, on most clouds */
    IPV4_RANGE(169, 254, 170, 0, 24),       /* AWS's credentials for containers and pods */
    IPV4_RANGE(168, 63, 129, 16, 32),       /* Azure */
    IPV4_RANGE(100, 100, 100, 200, 32),     /* Alibaba */
    IPV4_RANGE(192, 0, 0, 192, 32),         /* Oracle */
    IPV6_RANGE(64, 0xfd, 0x00, 0x0e, 0xc2), /* AWS */
    IPV6_RANGE(64, 0xfd, 0x20, 0x00, 0xce), /* Google */
    IPV6_RANGE(64, 0xfd, 0x00, 0x00, 0xc1), /* Oracle */
};

struct address address_from_ipv4(const void *four_bytes)
{
    struct address address = all_ipv4.base;
    memcpy(address.byte + IPV4_OFFSET, four_bytes, IPV4_SIZE);
    return address;
}

const uint8_t *address_ipv4(const struct address *address)
{
    bool mapped = memcmp(address->byte, all_ipv4.base.byte, IPV4_OFFSET) == 0;
    return mapped ? address->byte + IPV4_OFFSET : NULL;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->byte, b->byte, sizeof(a->byte)) == 0;
}

bool address_parse(const char *text, struct address *out)
{
    *out = all_ipv4.base;
    return inet_pton(AF_INET, text, out->byte + IPV4_OFFSET) == 1 ||
           inet_pton(AF_INET6, text, out->byte) == 1;
}

void address_format(char out[ADDRESS_TEXT_SIZE], const struct address *address)
{
    const uint8_t *ipv4 = address_ipv4(address);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, ipv4 ? ipv4 : address->byte, out, ADDRESS_TEXT_SIZE);
}

bool address_from_socket(const struct sockaddr *from, struct address *out, uint16_t *port)
{
    in_port_t found = 0;
    if (from->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const void *)from;
        *out = address_from_ipv4(&ipv4->sin_addr);
        found = ipv4->sin_port;
    } else if (from->sa_family == AF_INET6) {
        const struct sockaddr_in6 *ipv6 = (const void *)from;
        memcpy(out->byte, &ipv6->sin6_addr, sizeof(out->byte));
        found = ipv6->sin6_port;
    } else {
        return false;
    }
    if (port)
        *port = ntohs(found);
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    if (address_ipv4(address)) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&ipv4.sin_addr, address->byte + IPV4_OFFSET, IPV4_SIZE);
        memcpy(out, &ipv4, sizeof(ipv4));
        return sizeof(ipv4);
    }
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&ipv6.sin6_addr, address->byte, sizeof(address->byte));
    memcpy(out, &ipv6, sizeof(ipv6));
    return sizeof(ipv6);
}

static struct address first_bits(struct address address, unsigned bits)
{
    if (bits < ALL_BITS) {
        address.byte[bits / 8] &= (uint8_t)(0xff00 >> bits % 8);
        memset(address.byte + bits / 8 + 1, 0, sizeof(address.byte) - bits / 8 - 1);
    }
    return address;
}

bool cidr_parse(const char *text, struct cidr *out)
{
    char copy[CIDR_TEXT_SIZE];
    if (!text_copy(copy, sizeof(copy), text))
        return false;
    char *slash = strchr(copy, '/');
    unsigned implied = strchr(copy, ':') ? 0 : IPV4_BITS;
    uint64_t bits = ALL_BITS - implied;
    if (slash) {
        *slash = 0;
        if (!text_to_number(slash + 1, ALL_BITS - implied, &bits))
            return false;
    }
    if (!address_parse(copy, &out->base))
        return false;
    out->bits = implied + (unsigned)bits;
    out->base = first_bits(out->base, out->bits);
    return true;
}

void cidr_format(char out[CIDR_TEXT_SIZE], const struct cidr *range)
{
    char base[ADDRESS_TEXT_SIZE];
    address_format(base, &range->base);
    text_format(out, CIDR_TEXT_SIZE, "%s/%u", base,
                range->bits - (address_ipv4(&range->base) ? IPV4_BITS : 0));
}

bool cidr_holds(const struct cidr *range, const struct address *address)
{
    struct address start = first_bits(*address, range->bits);
    return !address_ipv4(&range->base) == !address_ipv4(address) &&
           address_equal(&start, &range->base);
}

/* The IPv4 addresses that packets for a routable IPv6 address may be handed to. */
static size_t carried_ipv4(const struct address *address, struct address out[MAX_CARRIED])
{
    const uint8_t *byte = address->byte;
    bool isatap = !(byte[8] & ~3) && !byte[9] && byte[10] == 0x5e && byte[11] == 0xfe;
    size_t count = 0;
    if (isatap || cidr_holds(&nat64, address))
        out[count++] = address_from_ipv4(byte + IPV4_OFFSET);
    if (cidr_holds(&six_to_four, address))
        out[count++] = address_from_ipv4(byte + 2);
    if (cidr_holds(&teredo, address)) {
        uint8_t client[IPV4_SIZE];
        for (size_t i = 0; i < IPV4_SIZE; i++)
            client[i] = (uint8_t)~byte[IPV4_OFFSET + i];
        out[count++] = address_from_ipv4(client);
    }
    return count;
}

bool cidr_reaches(const struct cidr *range, const struct address *address)
{
    struct address carried[MAX_CARRIED];
    for (size_t i = carried_ipv4(address, carried); i > 0; i--)
        if (cidr_holds(range, &carried[i - 1]))
            return true;
    return cidr_holds(range, address);
}

const char *address_blocked(const struct address *address)
{
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (cidr_reaches(&blocks[i].range, address))
            return blocks[i].kind;
    bool routable = address_ipv4(address) || cidr_holds(&global_unicast, address) ||
                    cidr_holds(&nat64, address);
    return routable ? NULL : "reserved";
}

bool address_is_platform(const struct address *address)
{
    for (size_t i = 0; i < COUNT_OF(platform); i++)
        if (cidr_reaches(&platform[i], address))
            return true;
    return false;
}
