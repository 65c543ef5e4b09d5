/* An image in a plain tar: an OCI layout, or what `docker save` writes. */
#pragma once

#include "image/oci/descriptor.h"

/*
 * `pick` is NULL or a tag. `layers` say where in `fd` those of `out` are. Their sizes and digests
 * are checked, but not their diff_ids.
 */
MUST_USE bool oci_archive_read(int fd, const char *pick, struct tree_pulse pulse,
                               struct image_info *out, struct extent layers[IMAGE_MAX_LAYERS],
                               struct error *err);
