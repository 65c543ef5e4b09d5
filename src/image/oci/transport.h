/*
 * One HTTP GET at a time, on libcurl. Every socket comes from the dialler, so its address blocks
 * hold wherever a registry points, as does the organisation's ceiling. For the imager alone.
 */
#pragma once

#include "gateway/bounds.h"
#include "image/fs/tree.h"
#include "image/oci/challenge.h"
#include "image/oci/location.h"

enum {
    TRANSPORT_CONNECT_MS = 30 * 1000,
    /* A transfer that is slower than this for so long has stalled. */
    TRANSPORT_STALL_BYTES_PER_S = KIB,
    TRANSPORT_STALL_S = 30,
    TRANSPORT_MAX_HEAD_SIZE = 128 * KIB,
    TRANSPORT_MAX_COMPLAINT_SIZE = 16 * KIB,
};

/* Where the body of a success goes. What a file holds already is not asked for again. */
struct body {
    struct buf *memory; /* or NULL, for `fd` */
    int fd;
    uint64_t size, max_size;
};

struct get {
    const struct location *location;
    const char *accept, *authorization; /* each may be NULL */
    struct body *body;
    struct tree_pulse pulse;
};

/* Start from {0}. */
struct answer {
    long status;
    bool transient; /* after a failure: another try may succeed */
    int64_t retry_after_s;
    struct buf redirect;  /* the Location header */
    struct buf complaint; /* the start of the body of what is no success */
    struct challenge challenge;
};

#define autoanswer __attribute__((cleanup(answer_free)))
void answer_free(struct answer *answer);

struct transport;

/* `dialler` (a channel) and `bounds` are borrowed. `roots` is a file of PEM certificates. */
MUST_USE bool transport_open(int dialler, const struct bounds *bounds, int roots,
                             struct transport **out, struct error *err);
void transport_close(struct transport *transport);
/* True once a whole answer has come, of whatever status. It follows no redirect. */
MUST_USE bool transport_get(struct transport *transport, const struct get *get, struct answer *out,
                            struct error *err);
