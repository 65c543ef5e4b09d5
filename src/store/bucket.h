/* A folder of an S3 bucket, whose objects are encrypted and never change. Thread-safe. */
#pragma once

#include "base/wait.h"
#include "store/s3/object.h"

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

/* The files must not change meanwhile. `*size` is that of the object. */
MUST_USE bool bucket_put(struct bucket *bucket, const char *name, struct object_files files,
                         uint64_t *size, struct wait wait, struct error *err);
/*
 * Fills empty files, and does not sync them. `*present` gets a bit for each that was not absent.
 * An object that is missing, damaged or under another key is ERR_PRECONDITION.
 */
MUST_USE bool bucket_get(struct bucket *bucket, const char *name, struct object_files files,
                         unsigned *present, struct wait wait, struct error *err);
/* A missing one is no error. With `unfinished`, also the parts that a put may have left. */
MUST_USE bool bucket_remove(struct bucket *bucket, const char *name, bool unfinished,
                            struct wait wait, struct error *err);
