/* AWS Signature Version 4, for S3. libcurl 7.88 has one, but signs queries wrongly. */
#pragma once

#include "store/s3/site.h"

struct s3_header {
    const char *name; /* in lower case */
    const char *value;
};

struct s3_signing {
    const char *method;
    const char *path;               /* encoded */
    const char *query;              /* encoded and sorted, with a "=" after every name */
    const struct s3_header *header; /* sorted */
    size_t header_count;
    const char *body_digest;
    const char *time; /* such as 20130524T000000Z */
};

/* Appends the value of the Authorization header. */
void s3_sign(struct buf *out, const struct s3_site *site, const struct s3_signing *signing);
/* Appends `text`, percent-encoded as a signature needs it. A path keeps its slashes. */
void s3_encode(struct buf *out, const char *text, bool is_path);
