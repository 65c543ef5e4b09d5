/*
 * The one message format between Airlock's processes, and between host and guest:
 *
 *     frame = size:u32 type:u16 field*      (size counts what follows it)
 *     field = tag:u16 size:u32 bytes        (big-endian; a number is 8 bytes)
 *
 * Old agents live on in snapshots and old wardens outlive an upgrade, so types and tags are only
 * ever added. A reader skips tags that it does not know, and answers a type that it does not know
 * with ERR_UNSUPPORTED. A tag may repeat, to make a list.
 */
#pragma once

#include "base/io.h"
#include "base/reader.h"

enum {
    WIRE_SIZE_WIDTH = 4,
    WIRE_MAX_FRAME = MIB,
    WIRE_MAX_PACKET = 8 * KIB,
};

/* The replies that every protocol shares; each protocol numbers its own types from 16. */
enum {
    WIRE_OK = 1,
    WIRE_ERROR = 2
};

/* Likewise for tags. */
enum {
    TAG_VERSION = 1,
    TAG_ERROR_KIND = 2,
    TAG_ERROR_TEXT = 3
};

/* A well-formed frame. It points into the bytes that it was parsed from. */
struct wire_message {
    uint16_t type;
    struct slice fields;
};

struct wire_field {
    uint16_t tag;
    struct slice value;
};

/* Appends a frame to `out`: wire_begin, any number of puts, then wire_end with begin's result. */
size_t wire_begin(struct buf *out, uint16_t type);
void wire_put_bytes(struct buf *out, uint16_t tag, struct slice value);
void wire_put_text(struct buf *out, uint16_t tag, const char *text); /* nothing for NULL */
void wire_put_number(struct buf *out, uint16_t tag, uint64_t value);
void wire_end(struct buf *out, size_t start);
/* These two append a whole frame. */
void wire_put_empty(struct buf *out, uint16_t type);
void wire_put_error(struct buf *out, const struct error *problem);

/* Parses the frame that starts `bytes`. `*used` is its size, or 0 if more bytes are needed. */
MUST_USE bool wire_parse(struct slice bytes, struct wire_message *out, size_t *used,
                         struct error *err);

/* Walks the fields: start with rd_start(message->fields). */
bool wire_next(struct reader *fields, struct wire_field *out);
bool wire_has(const struct wire_message *message, uint16_t tag);
/* The first field with this tag: empty, or 0, if it is absent or is no number. */
struct slice wire_bytes(const struct wire_message *message, uint16_t tag);
uint64_t wire_number(const struct wire_message *message, uint16_t tag);
/* False if the field is absent, holds a NUL or does not fit. */
MUST_USE bool wire_text(const struct wire_message *message, uint16_t tag, char *out, size_t size);
/* True if the message has this type. Otherwise `err` is the peer's error, or ERR_PROTOCOL. */
MUST_USE bool wire_expect(const struct wire_message *message, uint16_t type, struct error *err);

/*
 * Reads the next frame from a stream. `inbox` keeps what has arrived, so a call that timed out can
 * be repeated: with wait_for(0), this polls. The message is valid until the next call.
 */
struct wire_inbox {
    struct buf bytes;
    size_t start;
};

#define autoinbox __attribute__((cleanup(wire_inbox_free)))
void wire_inbox_free(struct wire_inbox *inbox);
MUST_USE bool wire_read(int fd, struct wire_inbox *inbox, struct wire_message *out,
                        struct wait wait, struct error *err);

/* One frame per packet, with descriptors, on a SOCK_SEQPACKET socket. */
struct wire_packet {
    struct buf bytes;
    struct wire_message message;
    struct passed_fds fds;
};

#define autopacket __attribute__((cleanup(wire_packet_free)))
void wire_packet_free(struct wire_packet *packet);
MUST_USE bool wire_receive(int fd, struct wire_packet *out, struct wait wait, struct error *err);
/* Sends a request and expects WIRE_OK. `fds` and `reply` may be NULL. */
MUST_USE bool wire_call(int fd, const struct buf *request, const struct passed_fds *fds,
                        struct wire_packet *reply, struct wait wait, struct error *err);
