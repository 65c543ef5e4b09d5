/* The messages of the Connect protocol: their envelopes, and protobuf's JSON form. No I/O. */
#pragma once

#include "base/json.h"

enum {
    MESSAGE_MAX_SIZE = 16 * MIB,
    ENVELOPE_DATA = 0,
    ENVELOPE_END = 2,
};

/* Appends an envelope: envelope_begin, the message, then envelope_end with begin's result. */
size_t envelope_begin(struct buf *out, uint8_t flags);
void envelope_end(struct buf *out, size_t start);
/* Takes the message that starts `*bytes`, or leaves both as they are if more bytes are needed. */
MUST_USE bool envelope_take(struct slice *bytes, json_t **out, struct error *err);

/* An object. No text reads as {}. */
MUST_USE bool message_parse(struct slice text, json_t **out, struct error *err);

/*
 * `name` is in lowerCamelCase, and a field is also found under its snake_case name. One that is
 * absent or null leaves `*out` as it is, as does a NULL `message`. The wrong type is ERR_INVALID.
 */
json_t *message_field(const json_t *message, const char *name);
MUST_USE bool message_object(const json_t *message, const char *name, json_t **out,
                             struct error *err);
MUST_USE bool message_text(const json_t *message, const char *name, const char **out,
                           struct error *err);
MUST_USE bool message_flag(const json_t *message, const char *name, bool *out, struct error *err);
MUST_USE bool message_number(const json_t *message, const char *name, uint32_t max, uint32_t *out,
                             struct error *err);
/* Appends to `out`. */
MUST_USE bool message_bytes(const json_t *message, const char *name, struct buf *out,
                            struct error *err);
