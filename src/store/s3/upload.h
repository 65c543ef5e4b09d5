/* Writing an object whose size is not known ahead: in one request, or else part by part. */
#pragma once

#include "store/s3/request.h"

struct s3_upload {
    struct s3_client *client;
    const char *name;
    struct wait wait;
    size_t part_size;
    uint64_t size;
    struct buf part;
    struct buf id;   /* encoded; empty unless the server holds parts */
    struct buf list; /* of those, in XML */
    unsigned part_count;
};

/* Unless it was finished, the end of its scope removes its parts, if the server is in reach. */
#define autoupload __attribute__((cleanup(s3_upload_drop)))
void s3_upload_drop(struct s3_upload *upload);
/* `max_size` decides how large the parts are. */
struct s3_upload s3_upload_begin(struct s3_client *client, const char *name, uint64_t max_size,
                                 struct wait wait);
byte_sink s3_upload_write;
MUST_USE bool s3_upload_finish(struct s3_upload *upload, struct error *err);

/* Removes the parts that any upload under this name has left. */
MUST_USE bool s3_abort_uploads(struct s3_client *client, const char *name, struct wait wait,
                               struct error *err);
