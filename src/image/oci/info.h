/* What is known of an image before its layers are read. */
#pragma once

#include "base/digest.h"
#include "base/json.h"

enum {
    IMAGE_MAX_LAYERS = 256
};

/* Start from {0}. */
struct image_info {
    char digest[DIGEST_SIZE];        /* of its manifest; without one, of its configuration */
    char config_digest[DIGEST_SIZE]; /* it covers the diff_ids, and so all of the image */
    /*
     * Checked: {"env": {NAME: TEXT}, "user": TEXT, "workdir": TEXT, "entrypoint": [], "cmd": [],
     * "shell": [], "onbuild": []}
     */
    json_t *config;
    size_t layer_count;
    struct image_layer {
        char digest[DIGEST_SIZE], diff_id[DIGEST_SIZE];
        uint64_t size;
    } layer[IMAGE_MAX_LAYERS];
};

#define autoimageinfo __attribute__((cleanup(image_info_free)))
void image_info_free(struct image_info *info);
