/*
 * The imager is the jailed process that reads images: it has an empty root, and only the
 * descriptors that it is sent. One either pulls, with sockets from the dialler, or unpacks, with no
 * network. These are the server's calls, which trust nothing that comes back. Descriptors are
 * borrowed. After a failure the imager can only be closed.
 */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "base/wait.h"
#include "image/oci/info.h"
#include "image/oci/reference.h"

/* In the server's working folder: what imagers write to their standard error. */
#define IMAGER_NOTES_FILE "imager.log"

enum {
    IMAGE_MAX_ENTRIES = 4 * 1000 * 1000,
    IMAGE_DEFAULT_MAX_MIB = 64 * 1024,
    /* No deadline ends work that moves; this ends an imager that does not. */
    IMAGER_STALL_MS = 3 * 60 * 1000,
};

/* Start from {-1}. */
struct imager {
    int socket;
    /* Told printable lines for a build's log, such as a retry or a download's progress; or NULL. */
    void (*say)(void *context, const char *line);
    void *context;
};

/* Ends the process. */
#define autoimager __attribute__((cleanup(imager_close)))
void imager_close(struct imager *imager);

/* The process's main, once it is confined. */
int imager_serve(int socket);
/* For the node, first: lets it pull. `roots` is a file of PEM certificates. */
MUST_USE bool imager_allow_network(int socket, int dialler_channel, int roots, const json_t *bounds,
                                   struct wait wait, struct error *err);

/* Finds the linux/amd64 image. */
MUST_USE bool imager_resolve(struct imager *imager, const struct pull_request *request,
                             struct image_info *out, struct wait wait, struct error *err);
/* A layer of the image that was last resolved, into an empty read-write file, which is checked. */
MUST_USE bool imager_fetch(struct imager *imager, const struct image_layer *layer, int to,
                           struct wait wait, struct error *err);

/* These are the calls of fs/tree.h. `spool` is an empty file. */
MUST_USE bool imager_begin(struct imager *imager, int spool, uint64_t max_size, struct wait wait,
                           struct error *err);
MUST_USE bool imager_add_ext4(struct imager *imager, int fd, struct wait wait, struct error *err);
/* `diff_id` is what its plain form must hash to, or NULL. */
MUST_USE bool imager_add_layer(struct imager *imager, int fd, const char *diff_id, struct wait wait,
                               struct error *err);
/*
 * Adds the layers of an image in a tar, maybe compressed, of an OCI layout or from `docker save`.
 * `pick` is NULL, or the tag of one among several. `scratch` is an empty file.
 */
MUST_USE bool imager_add_archive(struct imager *imager, int fd, int scratch, const char *pick,
                                 struct image_info *out, struct wait wait, struct error *err);
MUST_USE bool imager_write_ext4(struct imager *imager, int to, struct wait wait, struct error *err);
MUST_USE bool imager_write_selection(struct imager *imager, const struct names *patterns, int to,
                                     struct wait wait, struct error *err);
