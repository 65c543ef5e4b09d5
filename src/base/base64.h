/* Standard, padded base64. Not for the guest, which has no OpenSSL. */
#pragma once

#include "base/buf.h"

void base64_encode(struct buf *out, struct slice bytes);
/* Appends to `out`. White space, missing padding and other alphabets are refused. */
MUST_USE bool base64_decode(struct buf *out, struct slice text);
