/* The plain form of bytes that may have gzip or zstd. */
#pragma once

#include "image/fs/pace.h"

struct plain;

/* NULL on failure. `pace` is borrowed. */
struct plain *plain_open(struct extent from, struct pace *pace, struct error *err);
#define autoplain __attribute__((cleanup(plain_close)))
void plain_close(struct plain **plain);
/* The next piece, valid until the next call; empty only at the end. */
MUST_USE bool plain_read(struct plain *plain, struct slice *out, struct error *err);
