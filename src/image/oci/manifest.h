/* One image's manifest and configuration. No I/O. */
#pragma once

#include "image/oci/descriptor.h"

/* Sets the layers of `out`, but for their diff_ids. */
MUST_USE bool oci_manifest_parse(const json_t *manifest, struct oci_descriptor *config,
                                 struct image_info *out, struct error *err);
/*
 * Sets the rest, but for `digest`, once `out` has its count of layers. An image of another platform
 * is ERR_PRECONDITION.
 */
MUST_USE bool oci_config_parse(struct slice text, struct image_info *out, struct error *err);
MUST_USE bool oci_check_layer_count(size_t count, struct error *err);
