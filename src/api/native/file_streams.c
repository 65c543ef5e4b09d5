/* The routes whose bodies are a file's raw bytes. The server holds one piece at a time. */
#include "api/download.h"
#include "api/fields.h"
#include "api/native/files.h"
#include "base/text.h"
#include "control/check.h"

#include <strings.h>
#include <sys/stat.h>

#define TAR_MEDIA_TYPE "application/x-tar"

enum {
    READ_MAX_SIZE = 16 * MIB,
    OCTAL = 8,
};

bool read_file(struct call *call)
{
    struct problem *problem = &call->problem;
    json_auto_t *body = NULL;
    const char *path = NULL, *user = NULL;
    json_int_t offset = 0, length = 0;
    if (!call_read_json(call, &body) || !field_path(body, "path", &path, problem) ||
        !field_text(body, "user", &user, problem) ||
        !field_integer(body, "offset", &offset, problem) ||
        !field_required(body, "length", problem) ||
        !field_integer(body, "length", &length, problem))
        return false;
    if (offset < 0)
        return reject_field(problem, STATUS_BAD_REQUEST, "offset", "offset must be 0 or more");
    if (length < 1 || length > READ_MAX_SIZE)
        return reject_field(problem, STATUS_BAD_REQUEST, "length",
                            "length must be from 1 to %d; GET files/content gives any size",
                            READ_MAX_SIZE);
    autovisit struct visit visit = {0};
    if (!files_visit(call, &visit))
        return false;
    const struct file_place place = files_place(&visit, path, user);
    const struct download_request request = {offset, (uint64_t)length};
    return download_respond_part(call->exchange, &visit, &place, &request, BYTES_MEDIA_TYPE,
                                 &problem->why) ||
           files_refused(call);
}

static bool reach_queried(struct call *call, struct visit *visit, struct file_place *out)
{
    const struct url *url = &call->exchange->url;
    const char *path = url_query(url, "path");
    if (!check_guest_path(path ? path : "", "path", &call->problem.why) ||
        !control_visit_stream(call->control, &call->caller, call->sandbox_id, visit,
                              call_wait(call), &call->problem.why))
        return false;
    *out = files_place(visit, path, url_query(url, "user"));
    return true;
}

static bool get(struct call *call, bool tar)
{
    autovisit struct visit visit = {0};
    struct file_place place;
    return reach_queried(call, &visit, &place) &&
           (download_respond(call->exchange, &visit, &place, tar,
                             tar ? TAR_MEDIA_TYPE : BYTES_MEDIA_TYPE, &call->problem.why) ||
            files_refused(call));
}

bool get_content(struct call *call)
{
    return get(call, false);
}

bool get_archive(struct call *call)
{
    return get(call, true);
}

static bool parse_upload_query(struct call *call, struct upload_request *out)
{
    const char *parents = url_query(&call->exchange->url, "parents");
    const char *mode = out->tar ? NULL : url_query(&call->exchange->url, "mode");
    out->parents = parents && (strcasecmp(parents, "true") == 0 || text_equal(parents, "1"));
    if (parents && !out->parents && strcasecmp(parents, "false") != 0 && !text_equal(parents, "0"))
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "parents",
                            "parents must be true or false");
    if (!mode)
        return true;
    unsigned long bits = mode[strspn(mode, "01234567")] ? 0 : strtoul(mode, NULL, OCTAL);
    out->mode = (uint32_t)bits;
    return (bits && bits <= ACCESSPERMS) || reject_field(&call->problem, STATUS_BAD_REQUEST, "mode",
                                                         "mode must be octal, from 1 to 777");
}

/* To ignore either header would store something else than the client meant. */
static bool check_upload_headers(struct call *call, bool tar)
{
    const char *encoding = exchange_header(call->exchange, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0 &&
        !(tar && strcasecmp(encoding, "gzip") == 0))
        return reject(&call->problem, STATUS_BAD_MEDIA_TYPE,
                      "this route does not take that Content-Encoding");
    return !exchange_header(call->exchange, "Content-Range") ||
           reject(&call->problem, STATUS_BAD_REQUEST,
                  "an upload is a whole file, so it has no Content-Range");
}

static bool put(struct call *call, bool tar)
{
    struct upload_request request = {.tar = tar};
    autovisit struct visit visit = {0};
    struct file_place place;
    if (!parse_upload_query(call, &request) || !check_upload_headers(call, tar) ||
        !reach_queried(call, &visit, &place))
        return false;
    struct error *err = &call->problem.why.error;
    const struct wait wait = call_wait(call);
    autoupload struct upload upload = {0};
    if (!upload_begin(visit.link.fd, &place, &request, &upload, wait, err))
        return files_failed(call, &visit);
    json_int_t size = 0;
    struct slice piece;
    do {
        if (!exchange_read_piece(call->exchange, &piece, err))
            return call_body_failed(call);
        if (!upload_write(&upload, piece, wait, err))
            return files_failed(call, &visit);
        size += (json_int_t)piece.size;
    } while (piece.size);

    json_auto_t *entries = json_array();
    if (!upload_finish(&upload, &(struct file_visitor){files_add_entry, entries}, wait, err))
        return files_failed(call, &visit);
    return call_respond(
        call, STATUS_OK,
        json_pack("{sI sO}", "bytes_written", size, "entry", json_array_get(entries, 0)));
}

bool put_content(struct call *call)
{
    return put(call, false);
}

bool put_archive(struct call *call)
{
    return put(call, true);
}
