/* A request's body as an upload for builds. The server holds one piece at a time. */
#pragma once

#include "api/problem.h"
#include "control/builds.h"
#include "http/exchange.h"

struct kept_upload {
    char digest[DIGEST_SIZE];
    uint64_t size;
};

/* `alias` and `digest` are as in struct upload_source. */
MUST_USE bool keep_request_body(struct control *control, const struct caller *caller,
                                struct http_exchange *exchange, const char *alias,
                                const char *digest, struct kept_upload *out,
                                struct problem *problem);
