/*
 * Replaces secrets with as many asterisks. A secret is found as it is and in base64 (either
 * alphabet, at any offset), and each of those with any of its bytes percent-encoded or
 * JSON-escaped.
 */
#pragma once

#include "base/buf.h"

enum {
    /* Shorter ones would turn up by chance in large downloads, and spoil them. */
    MASK_MIN_SECRET_SIZE = 4,
    MASK_MIN_ENCODED_SIZE = 8,
};

/* What to look for. */
struct mask;

#define automask __attribute__((cleanup(mask_drop)))
struct mask *mask_new(void);
void mask_drop(struct mask **mask);
/* Of a value such as "Bearer abc", the last word is also a secret by itself. */
void mask_add(struct mask *mask, struct slice secret);

/* For text that is complete. */
void mask_in_place(const struct mask *mask, uint8_t *data, size_t size);

/* For text that comes in pieces: the result does not depend on where they end. Start from {0}. */
struct masker {
    struct buf held; /* the last word so far */
    size_t covered;  /* how much of that is the end of a secret */
};

void masker_free(struct masker *masker);
/* Appends to `out` all but the last word, whether or not that is the start of a secret. */
void masker_push(struct masker *masker, const struct mask *mask, struct slice piece,
                 struct buf *out);
/* The text has ended: appends what was held. Another may follow. */
void masker_finish(struct masker *masker, const struct mask *mask, struct buf *out);
