/* A folder of an S3 bucket, whose objects are encrypted and never change. Thread-safe. */
#pragma once

#include "base/wait.h"

enum {
    BUCKET_KEY_SIZE = 32
};

struct bucket;

/*
 * `url` is s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]. The login, and what the URL leaves out,
 * come from the usual AWS_ variables. Sends nothing.
 */
MUST_USE bool bucket_open(const char *url, const uint8_t key[BUCKET_KEY_SIZE], struct bucket **out,
                          struct error *err);
void bucket_close(struct bucket *bucket);
/* Whether it is there and takes the login. ERR_UNAVAILABLE if it is out of reach. */
MUST_USE bool bucket_check(struct bucket *bucket, struct wait wait, struct error *err);
