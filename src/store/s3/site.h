/* Where a bucket is, and the login for it. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* Start from {0}. No text is NULL once it has been read, but for `session_token`. */
struct s3_site {
    char *label;  /* s3://BUCKET[/PREFIX], for messages */
    char *scheme; /* "http" or "https" */
    char *host;   /* with its port, if that is not the scheme's */
    char *root;   /* the bucket's encoded path: "" if it has a host of its own */
    char *prefix; /* "", or ends with a slash; not encoded */
    char *region;
    char *access_key, *secret_key, *session_token;
    struct buf authorities; /* PEM; empty for the host's */
};

#define autosite __attribute__((cleanup(s3_site_free)))
void s3_site_free(struct s3_site *site);
/* From bucket_open's URL and the environment. */
MUST_USE bool s3_site_read(const char *url, struct s3_site *out, struct error *err);
