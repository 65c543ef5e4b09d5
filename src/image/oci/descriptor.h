/* What every OCI document is made of. All of it is hostile. */
#pragma once

#include "image/fs/tree.h"
#include "image/oci/info.h"

#define OCI_SHA256 "sha256:"
#define OCI_MAX_BLOB_SIZE ((uint64_t)1 << 44)

enum {
    OCI_MAX_MANIFEST_SIZE = 4 * MIB,
    OCI_MAX_CONFIG_SIZE = 16 * MIB, /* it holds the text of every step that built the image */
};

struct oci_descriptor {
    char digest[DIGEST_SIZE];
    uint64_t size;
};

/* The string under `key`; "" if there is none, or it holds a NUL. */
const char *oci_text(const json_t *object, const char *key);
bool oci_is_config_type(const char *media_type);
/* From "sha256:HEX". */
MUST_USE bool oci_digest_parse(const char *text, char out[DIGEST_SIZE], struct error *err);
MUST_USE bool oci_descriptor_parse(const json_t *object, struct oci_descriptor *out,
                                   struct error *err);
/* The array under `key`, where null and no value count as an empty one. */
MUST_USE bool oci_list(const json_t *object, const char *key, const json_t **out,
                       struct error *err);

MUST_USE bool oci_check_size(uint64_t expected, uint64_t found, struct error *err);
MUST_USE bool oci_check_digest(const char *expected, const char *found, struct error *err);
MUST_USE bool extent_digest(struct extent extent, struct tree_pulse pulse, char out[DIGEST_SIZE],
                            struct error *err);
