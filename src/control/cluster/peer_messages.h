/*
 * What one member asks of a worker, in frames of wire.h. A connection carries one request at a
 * time, and any number in turn. Members of two releases meet in an upgrade: only append.
 */
#pragma once

#include "control/watch.h"
#include "node/node.h"
#include "wire/wire.h"

enum {
    /* It rises only for a request that an older worker would misread, and so must refuse. */
    PEER_PROTOCOL = 1,
    PEER_DECISIONS_MAX = 4096,
    PEER_PATIENCE_MAX_MS = 15 * 1000,
};

enum peer_type {
    PEER_DIAL = 16, /* after its WIRE_OK, the frames of peer_relay.h */
    PEER_MEASURE,
    PEER_READ_DECISIONS, /* a PEER_DECISION for each, and then WIRE_OK */
    PEER_INSPECT_TEMPLATE,
    PEER_DECISION,
    PEER_DATA,
    PEER_CREDIT,
    PEER_END,
    PEER_CLOSE,
};

enum peer_tag {
    PEER_TAG_ORG_ID = 16,
    PEER_TAG_SANDBOX_ID,
    PEER_TAG_MACHINE_ID,
    PEER_TAG_SOLE_SESSION_ID,
    PEER_TAG_ROOTFS,
    PEER_TAG_STARTUP,
    PEER_TAG_USE,
    PEER_TAG_STREAM,
    PEER_TAG_PATIENCE_MS,
    PEER_TAG_AFTER,
    PEER_TAG_LIMIT,
    PEER_TAG_REASON,
    PEER_TAG_COUNT,
    PEER_TAG_BYTES,
    PEER_TAG_RUNTIME,
    PEER_TAG_SIZE,
    PEER_TAG_BASE,         /* its value is fields again */
    PEER_TAG_FIGURE = 256, /* and on from there, one for each of machine_stats */
};

struct peer_request {
    enum peer_type type;
    int64_t patience_ms; /* how long the worker may take */
    char org_id[ID_SIZE], sandbox_id[ID_SIZE], machine_id[ID_SIZE];

    /* Of a dial: what the link counts as. */
    enum use use;
    bool stream;
    char sole_session_id[ID_SIZE];

    uint64_t after, limit;    /* of decisions */
    struct machine_spec spec; /* of a template: only its blobs */
};

/* Each `put` appends a frame. */
void peer_put_request(struct buf *out, const struct peer_request *request);
MUST_USE bool peer_get_request(const struct wire_message *message, struct peer_request *out,
                               struct error *err);

void peer_put_refusal(struct buf *out, const struct refusal *why);
/* True for WIRE_OK. */
MUST_USE bool peer_expect_ok(const struct wire_message *message, struct refusal *why);

/* A frame with PEER_TAG_COUNT: a dial's answer, with the sandbox's uses, or PEER_CREDIT. */
void peer_put_count(struct buf *out, uint16_t type, uint64_t count);
/* A frame with PEER_TAG_BYTES. */
void peer_put_bytes(struct buf *out, uint16_t type, struct slice bytes);

void peer_put_stats(struct buf *out, const struct machine_stats *stats);
void peer_get_stats(const struct wire_message *message, struct machine_stats *out);

void peer_put_template(struct buf *out, const char *runtime, const struct template_usage *usage);
MUST_USE bool peer_get_template(const struct wire_message *message, char runtime[WORD_SIZE],
                                struct template_usage *out, struct error *err);
