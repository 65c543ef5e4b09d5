/* The way from a manifest or an index to the linux/amd64 image, in a registry or an archive. */
#pragma once

#include "image/oci/descriptor.h"

enum {
    OCI_MAX_INDEX_DEPTH = 4,
    OCI_MAX_MANIFESTS_READ = 32,
};

enum oci_document {
    OCI_MANIFEST, /* or an index */
    OCI_CONFIG,
};

struct oci_source {
    /* Fills the empty `out` with at most `what->size` bytes, which are checked afterwards. */
    bool (*load)(void *context, enum oci_document kind, const struct oci_descriptor *what,
                 struct buf *out, struct error *err);
    void *context;
};

/* `text` is a manifest or an index. Without an image for this platform, ERR_PRECONDITION. */
MUST_USE bool oci_find_image(struct oci_source source, struct slice text, struct image_info *out,
                             struct error *err);
/* The same among `entries`, an array as an index has. */
MUST_USE bool oci_find_among(struct oci_source source, const json_t *entries,
                             struct image_info *out, struct error *err);
