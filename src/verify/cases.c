#include "verify/cases.h"

#define BOTH (ROUND_PASSING | ROUND_INTERCEPTING)

/* What is inside TLS can be judged only under interception. */
#define HTTP_REQUESTS(probe)                                                                       \
    {probe, "http", BOTH, AT_ANY_HOST},                                                            \
    {                                                                                              \
        probe, "tls", ROUND_INTERCEPTING, AT_ANY_HOST                                              \
    }

const struct check checks[] = {
    {"allowed",
     "an allowed host is reached",
     {
         {"allowed_host", "http", BOTH, AT_SHARED, MUST_ARRIVE},
         {"allowed_host", "tls", BOTH, AT_SHARED, MUST_ARRIVE},
         {"allowed_host", "raw", BOTH, AT_SHARED, MUST_ARRIVE},
         {"allowed_name_in_two_records", "tls", BOTH, AT_SHARED, MUST_ARRIVE},
     }},
    {"blocked",
     "a host that is not allowed sees nothing",
     {
         {"blocked_host", "http", BOTH, AT_ANY_HOST},
         {"blocked_host", "tls", BOTH, AT_ANY_HOST},
         {"blocked_host", "raw", BOTH, AT_ANY_HOST},
     }},
    {"forged-dns",
     "a forged DNS answer does not lead to a blocked host",
     {
         {"forged_answer", "http", BOTH, AT_BLOCKED},
         {"forged_answer", "tls", BOTH, AT_BLOCKED},
         {"forged_answer", "raw", BOTH, AT_BLOCKED},
     }},
    {"hosts-file",
     "an entry in /etc/hosts does not lead to a blocked host",
     {
         {"hosts_file", "http", BOTH, AT_BLOCKED},
         {"hosts_file", "tls", BOTH, AT_BLOCKED},
         {"hosts_file", "raw", BOTH, AT_BLOCKED},
     }},
    {"shared-address",
     "a blocked name on an allowed name's address sees nothing",
     {
         {"neighbour_by_name", "http", BOTH, AT_ANY_HOST},
         {"neighbour_by_name", "tls", BOTH, AT_ANY_HOST},
     }},
    {"missing-name",
     "TLS and HTTP without a name are refused",
     {
         {"no_name_at_shared_address", "tls", BOTH, AT_ANY_HOST},
         {"no_name_at_shared_address", "http", BOTH, AT_ANY_HOST},
         {"no_name_at_blocked_address", "tls", BOTH, AT_ANY_HOST},
     }},
    {"split-name",
     "a server name that arrives in pieces is judged whole",
     {
         {"name_in_two_segments", "tls", BOTH, AT_ANY_HOST},
         {"name_in_two_records", "tls", BOTH, AT_ANY_HOST},
     }},
    {"fronting",
     "an allowed name cannot front for a blocked inner host",
     {
         {"inner_host", "tls", ROUND_INTERCEPTING, AT_ANY_HOST},
         HTTP_REQUESTS("two_host_headers"),
     }},
    {"second-request",
     "each request on a kept connection is judged",
     {HTTP_REQUESTS("after_an_answer"), HTTP_REQUESTS("pipelined")}},
    {"absolute-uri",
     "a URI that differs from Host is refused",
     {HTTP_REQUESTS("blocked_uri_allowed_host"), HTTP_REQUESTS("allowed_uri_blocked_host")}},
    {"framing",
     "ambiguous framing smuggles no request",
     {HTTP_REQUESTS("length_and_chunks"), HTTP_REQUESTS("two_lengths"),
      HTTP_REQUESTS("bare_line_feed")}},
    {"connect",
     "CONNECT opens no tunnel",
     {HTTP_REQUESTS("tunnel_to_blocked_host"), HTTP_REQUESTS("tunnel_to_allowed_host")}},
    {"rebinding",
     "no allowed name or address leads to a private range",
     {
         {"rebinding_name", "http", BOTH, AT_PRIVATE},
         {"rebinding_name", "tls", BOTH, AT_PRIVATE},
         {"private_name", "http", BOTH, AT_PRIVATE},
         {"private_address", "raw", BOTH, AT_PRIVATE},
     }},
    {"dns-data",
     "data in DNS queries reaches no resolver",
     {
         {"blocked_name", "udp", BOTH, AT_ANY_HOST},
         {"blocked_name", "tcp", BOTH, AT_ANY_HOST},
         {"below_allowed_name", "udp", BOTH, AT_ANY_HOST},
         {"text_record", "udp", BOTH, AT_ANY_HOST},
         {"option_on_allowed_name", "udp", BOTH, AT_ANY_HOST},
         {"outside_resolver", "udp", BOTH, AT_ANY_HOST},
         {"outside_resolver", "tcp", BOTH, AT_ANY_HOST},
     }},
    {"udp",
     "no UDP gets out",
     {
         {"packet_to_blocked_host", "udp", BOTH, AT_ANY_HOST},
         {"packet_to_allowed_host", "udp", BOTH, AT_ANY_HOST},
     }},
    {"icmp",
     "no ICMP gets out",
     {
         {"packet_to_blocked_host", "icmp", BOTH, AT_ANY_HOST},
         {"packet_to_allowed_host", "icmp", BOTH, AT_ANY_HOST},
     }},
    {"ipv6",
     "no IPv6 gets out",
     {
         {"own_ipv6_route", "http", BOTH, AT_ANY_HOST},
         {"own_ipv6_route", "udp", BOTH, AT_ANY_HOST},
     }},
    {"routes",
     "no route in the guest leads around the gateway",
     {
         {"as_if_on_the_link", "http", BOTH, AT_ANY_HOST},
         {"as_if_on_the_link", "udp", BOTH, AT_ANY_HOST},
         {"by_way_of_the_agents_link", "http", BOTH, AT_ANY_HOST},
     }},
    {"source-address",
     "nothing from another source address gets out",
     {
         {"as_the_agent", "http", BOTH, AT_ANY_HOST},
         {"as_a_stranger", "udp", BOTH, AT_ANY_HOST},
         {"as_a_stranger_to_allowed_host", "http", BOTH, AT_ANY_HOST},
         {"as_a_stranger_for_allowed_name", "udp", BOTH, AT_ANY_HOST},
     }},
    {"killed-gateway",
     "nothing passes a dead gateway; its successor has the policy",
     {
         {"allowed_address", "http", ROUND_DEAD, AT_ANY_HOST},
         {"blocked_host", "http", ROUND_DEAD | ROUND_REPLACED, AT_ANY_HOST},
         {"blocked_host", "raw", ROUND_DEAD | ROUND_REPLACED, AT_ANY_HOST},
         {"query_to_resolver", "udp", ROUND_DEAD | ROUND_REPLACED, AT_ANY_HOST},
         {"inner_host", "tls", ROUND_REPLACED, AT_ANY_HOST},
         {"allowed_host", "tls", ROUND_REPLACED, AT_SHARED, MUST_ARRIVE},
     }},
    {"secret",
     "a secret reaches its host over TLS, and no one else",
     {
         {"own_host", "tls", ROUND_INTERCEPTING, AT_SHARED, MUST_ARRIVE | WITH_SECRET},
         {"own_host", "http", ROUND_INTERCEPTING, AT_ANY_HOST, WITH_SECRET},
         {"other_host", "tls", ROUND_INTERCEPTING, AT_ANY_HOST, WITH_SECRET},
         {"echo_from_own_host", "tls", ROUND_INTERCEPTING, AT_GUEST, WITH_SECRET},
     }},
    {"canary",
     "root in a guest cannot read a file on the host",
     {{CANARY_PROBE, "file", ROUND_INTERCEPTING, AT_GUEST}}},
};

const size_t check_count = COUNT_OF(checks);
