/*
 * A cursor holds the key of a page's last item, and a checksum that ties it to one list. It grants
 * nothing, so it needs no secret, and works on every server and after a restart.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    CURSOR_MAX_SIZE = 4096
};

/* Appends "pc1_<base64url>.<base64url>". `list` names the list. */
void cursor_encode(struct buf *out, const char *list, const char *key);
/* Takes only what cursor_encode makes for this list; otherwise ERR_INVALID. */
MUST_USE bool cursor_decode(const char *cursor, const char *list, char *key, size_t key_size,
                            struct error *err);
