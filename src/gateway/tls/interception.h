/* What one gateway needs to stand between a guest and its origins. Threads may share it. */
#pragma once

#include "gateway/tls/authority.h"
#include "http/tls.h"

struct interception;

/*
 * Costs nothing until first use: `intermediate` is copied, and `roots_fd`, a file of the PEM
 * certificates that origins are verified against, is duplicated and later read with pread.
 */
struct interception *interception_new(const struct identity *intermediate, int roots_fd);
void interception_free(struct interception *interception);

/* Each gives a reference for the caller to drop, which may outlive `interception`. */
MUST_USE bool interception_as_host(struct interception *interception, const char *host,
                                   struct tls_context **out, struct error *err);
MUST_USE bool interception_as_client(struct interception *interception, struct tls_context **out,
                                     struct error *err);
