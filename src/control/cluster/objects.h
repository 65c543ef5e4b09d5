/* The controller's own: subjects (see store/objects.h) to and from the bucket, and their removal.
 */
#pragma once

#include "control/library.h"
#include "store/bucket.h"
#include "store/objects.h"

#define BLOB_OBJECTS "blobs"

enum {
    UPLOAD_MAX_MS = 6 * HOUR_MS,
    /* Of what is large, and may soon be wanted again: a template's memory, a kernel's modules. */
    SHARED_LINGER_MS = HOUR_MS,
};

struct shipment {
    const char *folder; /* in the bucket, for those who look at it */
    const char *subject;
    struct object_files files; /* with none, the bucket must have it already */
    int64_t linger_ms;
    int64_t patience_ms; /* how long another member's upload of it may take before it is doubled */
};

/* Uploads a subject that the caller holds, unless the bucket has it. */
MUST_USE bool object_ship(struct library *library, const struct shipment *shipment,
                          struct wait wait, struct error *err);
/* The same for a blob, from the library's folder. */
MUST_USE bool object_ship_blob(struct library *library, const char *digest, int64_t linger_ms,
                               struct wait wait, struct error *err);
MUST_USE bool object_find(struct library *library, const char *subject, struct stored_object *out,
                          struct error *err);
/* As bucket_get. */
MUST_USE bool object_fetch(struct library *library, const char *subject, struct object_files files,
                           unsigned *present, struct wait wait, struct error *err);

/* Removes a batch of what nothing needs at `now`. Sets `*more` if there may be more. */
MUST_USE bool objects_sweep(struct library *library, int64_t now, bool *more, struct error *err);
/* Forgets the blobs that nothing names or holds, so that their objects go. Adds to `*freed`. */
MUST_USE bool objects_release_blobs(struct library *library, uint64_t *freed, struct error *err);
