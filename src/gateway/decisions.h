/*
 * The decision log: a file of bounded size that a gateway writes, and that the server reads as
 * hostile. An empty file is an empty log. When it is full, whatever has the most entries loses its
 * oldest, so `seq` can have gaps.
 */
#pragma once

#include "base/json.h"

enum {
    DECISIONS_MAX_ENTRIES = 2048,
    DECISION_SLOT_SIZE = 1024,
    DECISIONS_SIZE = (1 + DECISIONS_MAX_ENTRIES) * DECISION_SLOT_SIZE,
};

enum protocol {
    PROTOCOL_DNS,
    PROTOCOL_TCP,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
    PROTOCOL_HTTPS,
    PROTOCOL_COUNT
};

/* Any text may be NULL or empty. Long ones are cut. */
struct decision {
    bool allowed;
    enum protocol protocol;
    const char *host, *address;
    uint16_t port;
    const char *method;
    const char *path; /* its query is dropped */
    const char *reason;
    const char *credential_rule;
};

struct decision_log;

/* Borrows `fd`, and carries on after the entries that it holds. */
struct decision_log *decisions_open(int fd);
void decisions_close(struct decision_log *log);
/* For any thread. A full disk loses the entry. */
void decisions_write(struct decision_log *log, const struct decision *decision);

/* The newest `seq`, or 0. Cheap enough to poll. */
uint64_t decisions_last(int fd);
/* How many have been refusals, also those that are no longer kept. */
uint64_t decisions_denials(int fd);
/*
 * An array of the first `limit` entries after `after`, oldest first; damaged ones are left out.
 * Each has seq, time (RFC 3339), verdict ("allow", "deny"), protocol ("dns", "tcp", "tls", "http",
 * "https") and reason, and where they apply host, address, port, method, path (with
 * path_truncated: true if it was cut) and credential_rule. All text is printable.
 */
MUST_USE bool decisions_read(int fd, uint64_t after, size_t limit, json_t **out, struct error *err);
