/* Pulls from a registry, by the OCI distribution protocol. For the imager alone. */
#pragma once

#include "image/oci/descriptor.h"
#include "image/oci/login.h"
#include "image/oci/reference.h"

/* Set the first two, but for the requester's `plain_http`, and zero the rest. */
struct registry {
    struct requester requester;
    struct tree_pulse pulse;

    struct image_reference reference; /* that was last resolved */
    struct login login;
};

MUST_USE bool registry_resolve(struct registry *registry, const struct pull_request *request,
                               struct image_info *out, struct error *err);
/* Writes at most the layer's size to `to`. Checking it is left to the server. */
MUST_USE bool registry_fetch(struct registry *registry, const struct oci_descriptor *layer, int to,
                             struct error *err);
