/*
 * The outer layer of an object: chunks that only the cluster's key opens, and only under this name
 * and in this order. Numbers are big-endian.
 *
 *   header  "airlock\0", format (1), salt (32), key check (8)
 *   chunk   length (3), last (1), that many bytes in AES-256-GCM, tag (16)
 *
 * The object's key is the HMAC-SHA-256, under the cluster's, of "key", the header up to the end of
 * its salt, and the name. The check is the start of the same of "check", without the name. A
 * chunk's nonce is its number, from 0, and its first four bytes are its associated data.
 */
#pragma once

#include "store/s3/object.h"
#include "store/s3/request.h"

#include <openssl/types.h>

enum {
    ENVELOPE_FORMAT = 1,
    ENVELOPE_HEADER_SIZE = 49,
    ENVELOPE_CHUNK_MAX = 2 * MIB,
};

typedef bool chunk_sink(void *context, struct slice chunk, bool last, struct error *err);

/* For sealing or for opening. Set the first two fields, which are borrowed, and zero the rest. */
struct envelope {
    const uint8_t *cluster_key;
    const char *name;
    EVP_CIPHER_CTX *cipher; /* once the header has passed */
    uint64_t chunk_count;
    struct buf pending;
    bool ended;
};

#define autoenvelope __attribute__((cleanup(envelope_free)))
void envelope_free(struct envelope *envelope);

MUST_USE bool envelope_seal(struct envelope *envelope, struct slice chunk, bool last,
                            byte_sink *write, void *context, struct error *err);

/* Takes an object in pieces of any size. What is not as it was sealed is ERR_PRECONDITION. */
MUST_USE bool envelope_open(struct envelope *envelope, struct slice bytes, chunk_sink *take,
                            void *context, struct error *err);
MUST_USE bool envelope_check_end(const struct envelope *envelope, struct error *err);
