#include "api/envd/upload.h"

#include "api/envd/entries.h"
#include "api/respond.h"
#include "base/clock.h"
#include "base/text.h"
#include "gateway/proxy/coding.h"
#include "http/multipart.h"

#include <ctype.h>
#include <strings.h>

#define METADATA_HEADER_PREFIX "X-Metadata-"
#define FORM_TYPE "multipart/form-data"

enum {
    INFLATED_PIECE_SIZE = 256 * KIB,
    FORM_PARTS_MAX = 100 * 1000,
    FORM_IGNORED_MAX_SIZE = MIB, /* of all in it that is not a file */
    REPLY_MAX_SIZE = 16 * MIB,
    DISCARD_MS = 10 * 1000,
};

/* Start from {0}, with `call` and `path`. */
struct intake {
    struct envd_call *call;
    const char *path;
    struct buf attributes;

    struct decoder *decoder; /* NULL for a body that is not compressed */
    struct slice compressed;
    struct buf inflated;

    struct visit visit;
    struct upload upload;
    struct buf written; /* the reply's items */

    struct multipart form;
    bool in_file;
    size_t part_count, ignored_size;
};

static void intake_free(struct intake *intake)
{
    multipart_free(&intake->form);
    upload_free(&intake->upload);
    visit_end(&intake->visit);
    decoder_free(intake->decoder);
    buf_free(&intake->attributes);
    buf_free(&intake->inflated);
    buf_free(&intake->written);
}

static struct error *error_of(struct intake *intake)
{
    return &intake->call->why.error;
}

static bool read_metadata(struct intake *intake)
{
    const struct http_headers *headers = &intake->call->exchange->head->headers;
    for (const struct http_header *each = headers->item; each < headers->item + headers->count;
         each++) {
        if (strncasecmp(each->name, METADATA_HEADER_PREFIX, strlen(METADATA_HEADER_PREFIX)) != 0)
            continue;
        const char *key = each->name + strlen(METADATA_HEADER_PREFIX);
        if (!*key)
            return fail(error_of(intake), ERR_INVALID, "a key of the metadata is empty");
        buf_append_text(&intake->attributes, METADATA_ATTRIBUTE_PREFIX);
        for (; *key; key++)
            buf_printf(&intake->attributes, "%c", tolower((uint8_t)*key));
        buf_append(&intake->attributes, "", 1);
        buf_append(&intake->attributes, each->value, strlen(each->value) + 1);
    }
    return true;
}

static bool read_coding(struct intake *intake)
{
    const char *coding = exchange_header(intake->call->exchange, "Content-Encoding");
    if (!coding || !*coding || strcasecmp(coding, "identity") == 0)
        return true;
    if (strcasecmp(coding, "gzip") != 0 && strcasecmp(coding, "x-gzip") != 0)
        return fail(error_of(intake), ERR_INVALID, "the only Content-Encoding is gzip");
    return decoder_new(text_slice(coding), &intake->decoder, error_of(intake));
}

static bool inflate_piece(struct intake *intake, struct slice *out)
{
    struct error *err = error_of(intake);
    buf_clear(&intake->inflated);
    while (decoder_run(intake->decoder, &intake->compressed, INFLATED_PIECE_SIZE, &intake->inflated,
                       err)) {
        *out = buf_slice(&intake->inflated);
        if (out->size)
            return true;
        if (!exchange_read_piece(intake->call->exchange, &intake->compressed, err))
            break;
        if (!intake->compressed.size)
            return decoder_at_end(intake->decoder) ||
                   fail(err, ERR_INVALID, "the body ends before its gzip data does");
    }
    return false;
}

/* The next piece of the body as it was meant, valid until the next call; empty only at the end. */
static bool read_piece(struct intake *intake, struct slice *out)
{
    return (intake->decoder ? inflate_piece(intake, out)
                            : exchange_read_piece(intake->call->exchange, out, error_of(intake))) ||
           envd_blame_client(intake->call);
}

static bool begin_file(struct intake *intake, const char *path)
{
    struct envd_call *call = intake->call;
    struct visit *visit = &intake->visit;
    if (!*path)
        return fail(error_of(intake), ERR_INVALID,
                    "the file has no name: give `path` in the query, or a filename in a form");
    if (!visit->watch && !envd_visit_stream(call, visit))
        return false;
    const struct file_place place = envd_place(call, visit, path);
    const struct upload_request request = {.parents = true,
                                           .attribute_prefix = METADATA_ATTRIBUTE_PREFIX,
                                           .attributes = buf_slice(&intake->attributes)};
    return upload_begin(visit->link.fd, &place, &request, &intake->upload, call->wait,
                        error_of(intake)) ||
           visit_failed(visit, &call->why);
}

static bool write_file(struct intake *intake, struct slice data)
{
    return upload_write(&intake->upload, data, intake->call->wait, error_of(intake)) ||
           visit_failed(&intake->visit, &intake->call->why);
}

static void note_written(void *context, const struct file_info *info)
{
    struct buf *written = context;
    json_auto_t *item = entry_render_written(info);
    buf_append_text(written, written->size ? "," : "[");
    json_append(written, item);
}

static bool finish_file(struct intake *intake)
{
    return upload_finish(&intake->upload, &(struct file_visitor){note_written, &intake->written},
                         intake->call->wait, error_of(intake)) ||
           visit_failed(&intake->visit, &intake->call->why);
}

static bool take_bare_file(struct intake *intake)
{
    if (!begin_file(intake, intake->path))
        return false;
    for (struct slice piece = {0}; read_piece(intake, &piece);) {
        if (!piece.size)
            return finish_file(intake);
        if (!write_file(intake, piece))
            break;
    }
    return false;
}

static bool begin_part(struct intake *intake, const struct multipart_event *part)
{
    if (++intake->part_count > FORM_PARTS_MAX || intake->written.size > REPLY_MAX_SIZE)
        return fail(error_of(intake), ERR_INVALID,
                    "the form is too long after %zu parts, which are written: send the rest in "
                    "another",
                    intake->part_count - 1);
    intake->in_file = text_equal(part->name, "file");
    if (intake->in_file && *intake->path && intake->written.size)
        return fail(error_of(intake), ERR_INVALID,
                    "the query names one path, but the form holds several files");
    return !intake->in_file || begin_file(intake, *intake->path ? intake->path : part->filename);
}

static bool take_event(struct intake *intake, const struct multipart_event *event)
{
    if (event->type == MULTIPART_PART)
        return begin_part(intake, event);
    if (event->type == MULTIPART_PART_END)
        return !intake->in_file || finish_file(intake);
    if (event->type == MULTIPART_DATA && intake->in_file)
        return write_file(intake, event->data);
    intake->ignored_size += event->data.size;
    return intake->ignored_size <= FORM_IGNORED_MAX_SIZE ||
           fail(error_of(intake), ERR_INVALID,
                "the form holds more than %d bytes outside its parts named \"file\"",
                FORM_IGNORED_MAX_SIZE);
}

static bool take_form(struct intake *intake, const char *content_type)
{
    struct error *err = error_of(intake);
    if (!multipart_start(&intake->form, content_type, err))
        return false;
    for (struct slice piece = {.size = 1}; piece.size;) {
        struct multipart_event event;
        if (!multipart_next(&intake->form, &event, err) ||
            !(event.type == MULTIPART_HUNGRY ? read_piece(intake, &piece)
                                             : take_event(intake, &event)))
            return false;
        if (event.type == MULTIPART_HUNGRY)
            multipart_feed(&intake->form, piece);
    }
    if (intake->form.state != MULTIPART_IN_EPILOGUE)
        return fail(err, ERR_INVALID, "the form ends before its last boundary");
    return intake->written.size || fail(err, ERR_INVALID, "the form has no part named \"file\"");
}

static bool take_body(struct envd_call *call, const char *path)
{
    __attribute__((cleanup(intake_free))) struct intake intake = {call, path};
    const char *type = exchange_header(call->exchange, "Content-Type");
    bool is_form = type && strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) == 0;
    if (!read_metadata(&intake) || !read_coding(&intake) ||
        !(is_form ? take_form(&intake, type) : take_bare_file(&intake)))
        return false;
    buf_append_text(&intake.written, "]");
    exchange_respond(call->exchange, 200, JSON_MEDIA_TYPE, buf_slice(&intake.written));
    return true;
}

/* Most clients read no answer until they have sent everything, and miss one that comes before. */
static void discard_body(struct http_exchange *exchange)
{
    int64_t until_ms = clock_steady_ms() + DISCARD_MS;
    struct error ignored;
    for (struct slice piece = {.size = 1}; piece.size && clock_steady_ms() < until_ms;)
        if (!exchange_read_piece(exchange, &piece, &ignored))
            break;
}

bool envd_upload(struct envd_call *call, const char *path)
{
    if (take_body(call, path))
        return true;
    if (call->why.error.kind != ERR_TIMEOUT && !exchange_header(call->exchange, "Expect"))
        discard_body(call->exchange);
    return false;
}
