/*
 * The certificates of interception: one root per installation, a short-lived intermediate per
 * gateway, and a leaf per host. All keys are P-256. Each call uses OpenSSL's random generator, so
 * none may be made by a process that later forks into a new PID namespace.
 */
#pragma once

#include "base/error.h"

#define AUTHORITY_FILE "authority.json"

enum {
    AUTHORITY_INTERMEDIATE_DAYS = 30,
    /* A gateway runs on while the server is down, so its intermediate is replaced long before. */
    AUTHORITY_RENEW_AFTER_DAYS = 1,
    AUTHORITY_MEMBER_DAYS = 7,
};

/* Both parts are PEM. Start from {0}. */
struct identity {
    char *certificate; /* of a leaf: followed by its issuer's, unless that is a root */
    char *key;
};

#define autoidentity __attribute__((cleanup(identity_free)))
/* Wipes the key. */
void identity_free(struct identity *identity);

/* The root in AUTHORITY_FILE (mode 0600), which is made if it is missing. `dir` is a real one. */
MUST_USE bool authority_open(int dir, struct identity *root, struct error *err);
/* A root that is stored nowhere. `name` is what people see, at most 48 bytes. */
MUST_USE bool authority_make_root(const char *name, struct identity *root, struct error *err);
/* It can sign servers' leaves only, for AUTHORITY_INTERMEDIATE_DAYS. */
MUST_USE bool authority_issue_intermediate(const struct identity *root, struct identity *out,
                                           struct error *err);
/* For a server with these names or addresses; the list ends with NULL. */
MUST_USE bool authority_issue_leaf(const struct identity *issuer, const char *const hosts[],
                                   struct identity *out, struct error *err);
/* For a member of a cluster, as a server and as a client. `name` has at most 64 bytes. */
MUST_USE bool authority_issue_member(const struct identity *root, const char *name,
                                     struct identity *out, struct error *err);
