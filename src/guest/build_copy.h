/* A Dockerfile's COPY, from a stream. */
#pragma once

#include "base/file.h"
#include "guest/build_place.h"
#include "guest/walk.h"

struct copying {
    const char *dest; /* absolute; with a slash at its end, a folder */
    struct placing placing;
    /* Starts the stream. It is started again if a hard link wants contents that have gone by. */
    bool (*rewind)(void *context, struct error *err);
    /* The next piece, valid until the next call; empty only at the end. */
    bool (*read)(void *context, struct slice *out, struct error *err);
    void *context;
    struct pulse pulse;
};

/* The stream is a tar, maybe gzipped. */
MUST_USE bool copy_from_archive(const struct copying *copying, const struct names *sources,
                                struct error *err);
/* The stream is one file. */
MUST_USE bool copy_one_file(const struct copying *copying, const char *name, struct error *err);
