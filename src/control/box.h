/* Boxes: values under AES-256-GCM, as base64 of a random nonce, the tag, and the encrypted value.
 */
#pragma once

#include "base/buf.h"

enum {
    BOX_KEY_SIZE = 32
};

/* Both append to `out`. A box opens only with the key and the `binding` that sealed it. */
MUST_USE bool box_seal(const uint8_t key[BOX_KEY_SIZE], struct slice binding, struct slice value,
                       struct buf *out);
/* `box` may be NULL. One that holds nothing does not open. */
MUST_USE bool box_open(const uint8_t key[BOX_KEY_SIZE], struct slice binding, const char *box,
                       struct buf *out);
