#include "cli/template_upload.h"

#include "base/io.h"
#include "base/text.h"
#include "cli/interrupt.h"
#include "cli/transfer.h"

#include <openssl/evp.h>

#define BLOBS_PATH "/admin/api/v1/blobs"

enum {
    PIECE_SIZE = 256 * KIB
};

struct measurement {
    EVP_MD_CTX *hash;
    uint64_t size;
};

bool upload_produce_file(const void *path, struct byte_sink sink, struct error *err)
{
    bool is_input = text_equal(path, "-");
    autoclose int fd = is_input ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (!is_input && fd < 0)
        return fail_errno(err, "cannot read %s", (const char *)path);
    autofree uint8_t *piece = must_alloc(PIECE_SIZE);
    for (size_t got = 0;;) {
        if (!io_read_some(is_input ? STDIN_FILENO : fd, piece, PIECE_SIZE, &got,
                          wait_until_canceled(interrupts_fd()), err))
            return fail_wrap(err, "%s", is_input ? "standard input" : (const char *)path);
        if (!got)
            return true;
        if (!sink.write(sink.context, (struct slice){piece, got}, err))
            return false;
    }
}

static bool measure_piece(void *context, struct slice bytes, struct error *err)
{
    struct measurement *measurement = context;
    measurement->size += bytes.size;
    return EVP_DigestUpdate(measurement->hash, bytes.data, bytes.size) == 1 ||
           fail(err, ERR_SYSTEM, "cannot compute a digest");
}

bool upload_measure(struct upload *upload, struct error *err)
{
    struct measurement measurement = {EVP_MD_CTX_new()};
    uint8_t sum[EVP_MAX_MD_SIZE];
    if (!measurement.hash || EVP_DigestInit_ex(measurement.hash, EVP_sha256(), NULL) != 1)
        abort();
    bool ok = upload->produce(upload->source, (struct byte_sink){measure_piece, &measurement}, err);
    if (EVP_DigestFinal_ex(measurement.hash, sum, NULL) != 1)
        abort();
    EVP_MD_CTX_free(measurement.hash);
    text_hex(upload->digest, sum, DIGEST_SIZE / 2);
    upload->size = measurement.size;
    return ok;
}

bool upload_at_once(struct client *client, struct upload *upload, struct error *err)
{
    autotransfer struct transfer transfer = {0};
    json_auto_t *blob = NULL;
    if (!transfer_post(&transfer, client, BLOBS_PATH, err))
        return false;
    if (upload->label && progress_wanted())
        progress_begin(&transfer.progress, upload->label, upload->size);
    if (!upload->produce(upload->source, (struct byte_sink){transfer_write, &transfer}, err) ||
        !transfer_commit_new(&transfer, &blob, err))
        return false;
    text_copy(upload->digest, DIGEST_SIZE, reply_text(blob, "sha256"));
    return digest_valid(upload->digest) ||
           fail(err, ERR_PROTOCOL, "the server did not give the upload's digest");
}

bool upload_if_missing(struct client *client, const struct upload *upload, struct error *err)
{
    autofree char *path = must_format(BLOBS_PATH "/%s", upload->digest);
    json_auto_t *blob = NULL;
    if (client_get(client, path, &blob, err))
        return true;
    struct upload sent = *upload;
    return err->kind == ERR_NOT_FOUND && upload_at_once(client, &sent, err) &&
           (text_equal(sent.digest, upload->digest) ||
            fail(err, ERR_CONFLICT, "a file changed while it was being sent: try again"));
}
