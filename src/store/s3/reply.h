/* What we need of the XML that S3 answers with. */
#pragma once

#include "base/file.h"

enum {
    S3_TEXT_MAX = 2048, /* of one element */
    S3_UPLOADS_MAX = 16,
};

/* Start from {0}. */
struct s3_reply {
    bool is_error;
    char code[64], message[192]; /* of an error; printable */
    struct names upload_ids;     /* the first S3_UPLOADS_MAX */
};

#define autoreply __attribute__((cleanup(s3_reply_free)))
void s3_reply_free(struct s3_reply *reply);
/* False unless it is one whole document, with no DTD. */
MUST_USE bool s3_reply_parse(struct slice xml, struct s3_reply *out);
