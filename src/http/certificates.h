/* A listener's certificates, of which each client gets the one for the name that it asks for. */
#pragma once

#include "base/file.h"
#include "http/tls.h"

enum {
    CERTIFICATES_MAX = 16,
    KEY_PIN_SIZE = sizeof("sha256//") + 44,
};

/* Start from {0}. The first is for clients that give no name, or one that none covers. */
struct certificates {
    struct tls_context *context[CERTIFICATES_MAX];
    size_t count;
};

void certificates_free(struct certificates *certificates);
/* PEM as people keep it: a leaf and then its intermediates; the key may be in the same text. */
MUST_USE bool certificates_add(struct certificates *certificates, struct slice chain,
                               struct slice key, struct error *err);
/* For a name or an address, an exact match before a wildcard. NULL if none covers it. */
struct tls_context *certificates_find(const struct certificates *certificates, const char *host);
/* Adds what they are for, in order: names, "*." patterns and addresses. */
void certificates_hosts(const struct certificates *certificates, struct names *out);

bool certificate_is_current(struct tls_context *context);
/* The digest of its public key, as curl's --pinnedpubkey takes it. */
void certificate_pin(struct tls_context *context, char out[KEY_PIN_SIZE]);
