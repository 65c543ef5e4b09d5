/* Lets the program link until bucket.c is there, which then takes precedence. Delete it then. */
#include "store/bucket.h"

#define WEAK __attribute__((weak))

WEAK bool bucket_open(const char *url, const uint8_t key[BUCKET_KEY_SIZE], struct bucket **out,
                      struct error *err)
{
    (void)url, (void)key, (void)out;
    return fail(err, ERR_UNSUPPORTED, "this build has no S3 client");
}

WEAK void bucket_close(struct bucket *bucket)
{
    (void)bucket;
}

WEAK bool bucket_check(struct bucket *bucket, struct wait wait, struct error *err)
{
    (void)bucket, (void)wait;
    return fail(err, ERR_UNSUPPORTED, "this build has no S3 client");
}
