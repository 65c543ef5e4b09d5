/*
 * A management request with a body of any size, in or out. libcurl only connects, because it would
 * call back for bytes, and so does the tar code.
 */
#pragma once

#include "cli/client.h"
#include "cli/progress.h"
#include "http/message.h"

/* Start from {0}, and keep it in place. */
struct transfer {
    struct client *client;
    struct transport transport;
    struct http_reader reader;
    uint64_t size; /* of a download, if the server knows it; or 0 */
    struct progress progress;
};

#define autotransfer __attribute__((cleanup(transfer_free)))
void transfer_free(struct transfer *transfer);

/* Each returns once the server has agreed. Refusals are as in client_call. */
MUST_USE bool transfer_get(struct transfer *transfer, struct client *client, const char *path,
                           struct error *err);
MUST_USE bool transfer_put(struct transfer *transfer, struct client *client, const char *path,
                           struct error *err);
MUST_USE bool transfer_post(struct transfer *transfer, struct client *client, const char *path,
                            struct error *err);

/* These two take a transfer, and fit base/tar.h. The last piece read is empty. */
MUST_USE bool transfer_read(void *context, struct slice *out, struct error *err);
MUST_USE bool transfer_write(void *context, struct slice data, struct error *err);
/* Ends an upload. Without this, the server keeps nothing of a file. */
MUST_USE bool transfer_commit(struct transfer *transfer, struct error *err);
/* The same, for one that the server answers with 201 and what it has made. */
MUST_USE bool transfer_commit_new(struct transfer *transfer, json_t **out, struct error *err);
/* A tar_omission that warns. */
void transfer_warn(void *context, const char *path);
