/*
 * Between the server and an imager, which are always the same program. A request gets any number of
 * IMAGER_NOTE and then WIRE_OK or WIRE_ERROR. A frame takes as many packets as it needs, and its
 * descriptors come with the first.
 */
#pragma once

#include "image/imager/imager.h"
#include "wire/wire.h"

enum imager_message {
    IMAGER_ALLOW_NETWORK = 16, /* BOUNDS; dialler, roots */
    IMAGER_RESOLVE,            /* NAME, USERNAME, PASSWORD, PLAIN_HTTP -> an image */
    IMAGER_FETCH,              /* DIGEST, SIZE; file */
    IMAGER_BEGIN,              /* SIZE; spool */
    IMAGER_ADD_EXT4,           /* file */
    IMAGER_ADD_LAYER,          /* [DIGEST]; file */
    IMAGER_ADD_ARCHIVE,        /* [NAME]; file, scratch -> an image */
    IMAGER_WRITE_EXT4,         /* file */
    IMAGER_WRITE_SELECTION,    /* NAME*; file */
    IMAGER_NOTE,               /* [LINE]: the work goes on */
};

enum {
    TAG_IMAGE_NAME = 16,
    TAG_IMAGE_USERNAME,
    TAG_IMAGE_PASSWORD,
    TAG_IMAGE_PLAIN_HTTP,
    TAG_IMAGE_DIGEST,
    TAG_IMAGE_SIZE,
    TAG_IMAGE_LINE,
    TAG_IMAGE_CONFIG_DIGEST,
    TAG_IMAGE_LAYER, /* digest, diff_id, size */
    TAG_IMAGE_BOUNDS,
    TAG_IMAGE_SETTING = 64, /* plus an enum setting */
};

MUST_USE bool imager_send(int socket, struct slice frame, const struct passed_fds *fds,
                          struct wait wait, struct error *err);
MUST_USE bool imager_receive(int socket, struct wire_packet *out, struct wait wait,
                             struct error *err);

void image_info_put(struct buf *out, const struct image_info *info);
/* Trusts nothing. */
MUST_USE bool image_info_get(const struct wire_message *message, struct image_info *out,
                             struct error *err);
