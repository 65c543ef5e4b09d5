/*
 * What a template's build asks of a guest. As in agent.h, `fd` serves one request, and what comes
 * back is hostile. Each call ends by itself once nothing has moved for TRANSFER_STALL_MS.
 */
#pragma once

#include "base/file.h"
#include "wire/files.h"

/*
 * Writes what has changed in the root filesystem since the last such call to the empty file `to`,
 * as an OCI layer in a plain tar. With `to` -1 it only notes how things stand, which a build does
 * first; from then on /run is part of that filesystem. A layer larger than `max_size` is ERR_LIMIT.
 */
MUST_USE bool guest_take_layer(int fd, int to, uint64_t max_size, struct wait wait,
                               struct error *err);

/* As a Dockerfile's COPY. */
struct copy_request {
    const char *dest; /* absolute; with a slash at its end, a folder */
    /* Either the bytes are a tar, maybe gzipped, in which these patterns find the sources, */
    const struct names *sources;
    /* or they are one file of this name. */
    const char *name;
    const char *owner; /* a name or uid, with an optional :group; NULL is root */
    bool keep_owners;  /* with no `owner`: those in the tar */
    bool has_mode;
    uint32_t mode;
    bool touch; /* all gets one time, the present, in place of those in the tar */
};

/*
 * Sends all of the file `from`. A pattern without a match is ERR_NOT_FOUND, unless it has a
 * wildcard and another pattern matched.
 */
MUST_USE bool guest_copy(int fd, const struct copy_request *request, int from, struct wait wait,
                         struct error *err);
/* As a Dockerfile's WORKDIR: makes the missing folders with root's rights, for `owner`. */
MUST_USE bool guest_make_workdir(int fd, const char *path, const char *owner, struct wait wait,
                                 struct error *err);

/* Ends every process of the workload, as a container's end would, and waits until they are gone. */
MUST_USE bool guest_end_workload(int fd, struct wait wait, struct error *err);
