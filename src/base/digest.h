/* SHA-256, written as 64 lower-case hex digits. Not for the guest, which has no OpenSSL. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

enum {
    DIGEST_SIZE = 65
};

void digest_bytes(char out[DIGEST_SIZE], struct slice bytes);
MUST_USE bool digest_file(char out[DIGEST_SIZE], int fd, struct error *err);
bool digest_valid(const char *text);
