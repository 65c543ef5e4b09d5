/* One signed request to S3, with its retries. Thread-safe. */
#pragma once

#include "base/wait.h"
#include "store/s3/reply.h"
#include "store/s3/site.h"

enum {
    S3_IDLE_MAX = 16, /* connections that are kept open */
    S3_ETAG_SIZE = 160,
};

struct s3_client {
    struct s3_site site;
    pthread_mutex_t mutex;
    struct s3_link *idle[S3_IDLE_MAX];
    size_t idle_count;
};

/* After a failure, too, close it. */
MUST_USE bool s3_client_open(const char *url, struct s3_client *out, struct error *err);
void s3_client_close(struct s3_client *client);

typedef bool byte_sink(void *context, struct slice bytes, struct error *err);

struct s3_request {
    const char *method;
    const char *name;  /* of an object, under the prefix; NULL for the bucket */
    const char *query; /* NULL, or as struct s3_signing has it */
    struct slice body;
    bool wants_xml; /* a success has a document, which may yet be an error */
    bool is_slow;   /* the server may be silent for long */
    /* If set, it gets the object: each byte once, since a retry asks only for the rest. */
    byte_sink *sink;
    void *context;
};

/* Start from {0}. */
struct s3_answer {
    long status;
    char etag[S3_ETAG_SIZE];
    struct s3_reply reply;
};

#define autoanswer __attribute__((cleanup(s3_answer_free)))
void s3_answer_free(struct s3_answer *answer);

/*
 * ERR_UNAVAILABLE once the retries are used up. An object or an upload that is not there is
 * ERR_NOT_FOUND, and any other refusal ERR_PRECONDITION.
 */
MUST_USE bool s3_send(struct s3_client *client, const struct s3_request *request,
                      struct s3_answer *out, struct wait wait, struct error *err);
