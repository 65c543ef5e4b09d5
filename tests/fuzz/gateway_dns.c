/* A name that is accepted is normal, and every reply fits a datagram and is never taken as a query.
 */
#include "fuzz.h"

#include "base/text.h"
#include "gateway/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_query query, again;
    if (!dns_parse_query((struct slice){data, size}, &query))
        return 0;
    struct host host;
    if (query.problem == DNS_OK && (!host_parse(text_slice(query.name), &host) || host.is_address ||
                                    !text_equal(host.text, query.name)))
        abort();

    struct resolution answer = {.count = DIALLER_MAX_ADDRESSES};
    for (size_t i = size % 2; i < answer.count; i++)
        answer.address[i] = address_from_ipv4(data);
    autobuf struct buf reply = {0};
    dns_put_reply(&reply, &query, query.problem, query.wants_ipv4 ? &answer : NULL);
    if (!utf8_valid(text_slice(query.name)) || reply.size > 512 ||
        dns_parse_query(buf_slice(&reply), &again))
        abort();
    return 0;
}
