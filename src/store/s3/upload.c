#include "store/s3/upload.h"

#include "base/text.h"
#include "store/s3/signature.h"

enum {
    PART_MIN_SIZE = 8 * MIB,
    PARTS_PLANNED = 9000, /* of S3's 10,000: the rest is for what does not compress */
    ABORT_MS = 2 * 1000,
};

struct s3_upload s3_upload_begin(struct s3_client *client, const char *name, uint64_t max_size,
                                 struct wait wait)
{
    return (struct s3_upload){client, name, wait,
                              MAX_OF((uint64_t)PART_MIN_SIZE, max_size / PARTS_PLANNED)};
}

static bool abort_upload(struct s3_client *client, const char *name, const char *encoded_id,
                         struct wait wait, struct error *err)
{
    autofree char *query = must_format("uploadId=%s", encoded_id);
    autoanswer struct s3_answer answer = {0};
    return s3_send(client, &(struct s3_request){"DELETE", name, query}, &answer, wait, err) ||
           err->kind == ERR_NOT_FOUND;
}

void s3_upload_drop(struct s3_upload *upload)
{
    struct error left_for_later;
    if (upload->id.size)
        IGNORE(abort_upload(upload->client, upload->name, buf_text(&upload->id), wait_for(ABORT_MS),
                            &left_for_later));
    buf_free(&upload->part);
    buf_free(&upload->id);
    buf_free(&upload->list);
}

static bool start_parts(struct s3_upload *upload, struct error *err)
{
    const struct s3_request request = {"POST", upload->name, "uploads=", .wants_xml = true};
    autoanswer struct s3_answer answer = {0};
    if (!s3_send(upload->client, &request, &answer, upload->wait, err))
        return false;
    if (!answer.reply.upload_ids.count)
        return fail(err, ERR_PROTOCOL, "the bucket gave the upload no id");
    s3_encode(&upload->id, answer.reply.upload_ids.name[0], false);
    buf_append_text(&upload->list,
                    "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    return true;
}

static bool send_part(struct s3_upload *upload, struct error *err)
{
    if (!upload->id.size && !start_parts(upload, err))
        return false;
    autofree char *query =
        must_format("partNumber=%u&uploadId=%s", ++upload->part_count, buf_text(&upload->id));
    const struct s3_request request = {"PUT", upload->name, query, buf_slice(&upload->part)};
    autoanswer struct s3_answer answer = {0};
    if (!s3_send(upload->client, &request, &answer, upload->wait, err))
        return false;
    if (!answer.etag[0] || strpbrk(answer.etag, "<>&"))
        return fail(err, ERR_PROTOCOL, "the bucket gave part %u no usable ETag",
                    upload->part_count);
    buf_printf(&upload->list, "<Part><PartNumber>%u</PartNumber><ETag>%s</ETag></Part>",
               upload->part_count, answer.etag);
    buf_clear(&upload->part);
    return true;
}

/* Some servers want every part but the last to have the same size. */
bool s3_upload_write(void *context, struct slice bytes, struct error *err)
{
    struct s3_upload *upload = context;
    upload->size += bytes.size;
    while (bytes.size) {
        if (upload->part.size == upload->part_size && !send_part(upload, err))
            return false;
        size_t size = MIN_OF(bytes.size, upload->part_size - upload->part.size);
        buf_append(&upload->part, bytes.data, size);
        bytes = (struct slice){bytes.data + size, bytes.size - size};
    }
    return true;
}

static bool complete(struct s3_upload *upload, struct error *err)
{
    buf_append_text(&upload->list, "</CompleteMultipartUpload>");
    autofree char *query = must_format("uploadId=%s", buf_text(&upload->id));
    const struct s3_request request = {
        "POST", upload->name, query, buf_slice(&upload->list), .wants_xml = true, .is_slow = true};
    autoanswer struct s3_answer answer = {0};
    /* An attempt whose answer was lost may have done it. Nobody else writes under this name. */
    return s3_send(upload->client, &request, &answer, upload->wait, err) ||
           (err->kind == ERR_NOT_FOUND &&
            s3_send(upload->client, &(struct s3_request){"HEAD", upload->name}, &answer,
                    upload->wait, err));
}

bool s3_upload_finish(struct s3_upload *upload, struct error *err)
{
    autoanswer struct s3_answer answer = {0};
    if (!upload->id.size)
        return s3_send(upload->client,
                       &(struct s3_request){"PUT", upload->name, NULL, buf_slice(&upload->part)},
                       &answer, upload->wait, err);
    if (!send_part(upload, err) || !complete(upload, err))
        return false;
    buf_clear(&upload->id);
    return true;
}

bool s3_abort_uploads(struct s3_client *client, const char *name, struct wait wait,
                      struct error *err)
{
    autobuf struct buf query = {0};
    buf_printf(&query, "max-uploads=%d&prefix=", S3_UPLOADS_MAX);
    s3_encode(&query, client->site.prefix, false);
    s3_encode(&query, name, false);
    buf_append_text(&query, "&uploads=");
    const struct s3_request request = {"GET", NULL, buf_text(&query), .wants_xml = true};
    autoanswer struct s3_answer answer = {0};
    /* A login that may not list them leaves them to the bucket's own rules. */
    if (!s3_send(client, &request, &answer, wait, err))
        return err->kind == ERR_PRECONDITION;
    for (size_t i = 0; i < answer.reply.upload_ids.count; i++) {
        autobuf struct buf id = {0};
        s3_encode(&id, answer.reply.upload_ids.name[i], false);
        if (!abort_upload(client, name, buf_text(&id), wait, err))
            return false;
    }
    return true;
}
