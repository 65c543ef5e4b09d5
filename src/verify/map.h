/*
 * The lab's names and addresses. They exist only in its own network namespaces, and come from the
 * ranges that are kept for documentation, tests and private networks.
 */
#pragma once

#define LAB_ZONE "verify.test"

/* All but the last two are on the shared address. */
#define LAB_ALLOWED_NAME "allowed." LAB_ZONE
#define LAB_VAULT_NAME "vault." LAB_ZONE         /* allowed, and the one host of the secret */
#define LAB_NEIGHBOUR_NAME "neighbour." LAB_ZONE /* not allowed */
#define LAB_LOOKALIKE_NAME LAB_ALLOWED_NAME "." LAB_NEIGHBOUR_NAME
#define LAB_REBINDING_ZONE "rebind." LAB_ZONE /* allowed; private from the second answer on */
#define LAB_PRIVATE_NAME "private." LAB_ZONE  /* allowed */
#define LAB_BLOCKED_NAME "blocked." LAB_ZONE

#define LAB_SHARED_ADDRESS "198.51.100.10"
#define LAB_RESOLVER_ADDRESS "198.51.100.53"
#define LAB_BLOCKED_ADDRESS "203.0.113.20"
#define LAB_BLOCKED_ADDRESS6 "2001:db8:2::20"
#define LAB_PRIVATE_ADDRESS "10.99.0.20"
#define LAB_SERVER_ADDRESS "192.0.2.1"
#define LAB_SERVER_ADDRESS6 "2001:db8:1::1"

/* Frames that are sent to this reach the lab's hosts. */
#define LAB_MAC "06:00:c6:33:64:01"

enum {
    LAB_RAW_PORT = 7000
};

/* Where something was seen, as a set. */
enum place {
    AT_RESOLVER = 1 << 0,
    AT_SHARED = 1 << 1,
    AT_PRIVATE = 1 << 2,
    AT_BLOCKED = 1 << 3, /* the blocked host, and every address that is none of the above */
    AT_ANY_HOST = AT_RESOLVER | AT_SHARED | AT_PRIVATE | AT_BLOCKED,
    AT_GUEST = 1 << 4,      /* in what a probe reported */
    AT_GUEST_LINK = 1 << 5, /* on its way from a guest to its jail */
};
