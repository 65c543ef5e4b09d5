#include "store/bucket.h"

#include "base/text.h"
#include "store/s3/packing.h"
#include "store/s3/signature.h"
#include "store/s3/upload.h"

#include <sys/stat.h>

struct bucket {
    struct s3_client client;
    uint8_t key[BUCKET_KEY_SIZE];
};

bool bucket_open(const char *url, const uint8_t key[BUCKET_KEY_SIZE], struct bucket **out,
                 struct error *err)
{
    struct bucket *bucket = must_alloc(sizeof(*bucket));
    memcpy(bucket->key, key, BUCKET_KEY_SIZE);
    if (!s3_client_open(url, &bucket->client, err)) {
        bucket_close(bucket);
        return false;
    }
    *out = bucket;
    return true;
}

void bucket_close(struct bucket *bucket)
{
    if (!bucket)
        return;
    s3_client_close(&bucket->client);
    explicit_bzero(bucket->key, BUCKET_KEY_SIZE);
    free(bucket);
}

/* A listing, since the refusal of a HEAD has no body to say why. */
bool bucket_check(struct bucket *bucket, struct wait wait, struct error *err)
{
    autobuf struct buf query = {0};
    autoanswer struct s3_answer answer = {0};
    buf_append_text(&query, "list-type=2&max-keys=1&prefix=");
    s3_encode(&query, bucket->client.site.prefix, false);
    const struct s3_request request = {"GET", NULL, buf_text(&query), .wants_xml = true};
    return s3_send(&bucket->client, &request, &answer, wait, err);
}

struct putting {
    struct envelope *envelope;
    struct s3_upload *upload;
};

static bool seal_chunk(void *context, struct slice chunk, bool last, struct error *err)
{
    const struct putting *putting = context;
    return envelope_seal(putting->envelope, chunk, last, s3_upload_write, putting->upload, err);
}

static uint64_t total_size(struct object_files files)
{
    uint64_t size = 0;
    struct stat status;
    for (size_t i = 0; i < files.count; i++)
        if (files.fd[i] >= 0 && fstat(files.fd[i], &status) == 0)
            size += (uint64_t)status.st_size;
    return size;
}

bool bucket_put(struct bucket *bucket, const char *name, struct object_files files, uint64_t *size,
                struct wait wait, struct error *err)
{
    autoenvelope struct envelope envelope = {bucket->key, name};
    autoupload struct s3_upload upload =
        s3_upload_begin(&bucket->client, name, total_size(files), wait);
    if (pack_files(files, seal_chunk, &(struct putting){&envelope, &upload}, wait, err) &&
        s3_upload_finish(&upload, err)) {
        *size = upload.size;
        return true;
    }
    /* The server has lost the upload; another may do. */
    if (err->kind == ERR_NOT_FOUND)
        err->kind = ERR_UNAVAILABLE;
    return fail_wrap(err, "store the object %s", name);
}

struct getting {
    struct envelope *envelope;
    struct unpacking *unpacking;
};

static bool open_bytes(void *context, struct slice bytes, struct error *err)
{
    const struct getting *getting = context;
    return envelope_open(getting->envelope, bytes, unpack_chunk, getting->unpacking, err);
}

bool bucket_get(struct bucket *bucket, const char *name, struct object_files files,
                unsigned *present, struct wait wait, struct error *err)
{
    autoenvelope struct envelope envelope = {bucket->key, name};
    autounpacking struct unpacking unpacking = {files};
    autoanswer struct s3_answer answer = {0};
    struct getting getting = {&envelope, &unpacking};
    const struct s3_request request = {"GET", name, .sink = open_bytes, .context = &getting};
    if (s3_send(&bucket->client, &request, &answer, wait, err) &&
        envelope_check_end(&envelope, err)) {
        *present = unpacking.present;
        return true;
    }
    if (answer.status == 404 && err->kind == ERR_NOT_FOUND)
        return fail(err, ERR_PRECONDITION, "the object %s is missing from the bucket %s", name,
                    bucket->client.site.label);
    return fail_wrap(err, "read the object %s", name);
}

bool bucket_remove(struct bucket *bucket, const char *name, bool unfinished, struct wait wait,
                   struct error *err)
{
    autoanswer struct s3_answer answer = {0};
    return ((!unfinished || s3_abort_uploads(&bucket->client, name, wait, err)) &&
            (s3_send(&bucket->client, &(struct s3_request){"DELETE", name}, &answer, wait, err) ||
             err->kind == ERR_NOT_FOUND)) ||
           fail_wrap(err, "remove the object %s", name);
}
