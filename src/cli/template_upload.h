/* Files for a build, kept by the server under their digests. */
#pragma once

#include "base/digest.h"
#include "cli/client.h"
#include "image/dockerfile/context.h"

struct upload {
    const char *label; /* for the progress bar; NULL shows none */
    /* Gives all the bytes to `sink`. */
    bool (*produce)(const void *source, struct byte_sink sink, struct error *err);
    const void *source;
    uint64_t size; /* 0 if it is not known */
    char digest[DIGEST_SIZE];
};

/* For `produce`. The source is a path, or "-" for standard input. */
MUST_USE bool upload_produce_file(const void *path, struct byte_sink sink, struct error *err);

/* Sets the size and the digest. Needs no server. */
MUST_USE bool upload_measure(struct upload *upload, struct error *err);
/* Sends what has been measured, unless the server has it. */
MUST_USE bool upload_if_missing(struct client *client, const struct upload *upload,
                                struct error *err);
/* Sends it in one pass, and sets the digest. */
MUST_USE bool upload_at_once(struct client *client, struct upload *upload, struct error *err);
