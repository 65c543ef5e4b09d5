#include "api/upload_body.h"

#include "control/refusal.h"

#include <strings.h>

struct body {
    struct http_exchange *exchange;
    bool broken;
};

static bool read_piece(void *context, struct slice *out, struct error *err)
{
    struct body *body = context;
    body->broken = !exchange_read_piece(body->exchange, out, err);
    return !body->broken;
}

bool keep_request_body(struct control *control, const struct caller *caller,
                       struct http_exchange *exchange, const char *alias, const char *digest,
                       struct kept_upload *out, struct problem *problem)
{
    const char *encoding = exchange_header(exchange, "Content-Encoding");
    if (encoding && strcasecmp(encoding, "identity") != 0)
        return reject(problem, STATUS_BAD_MEDIA_TYPE,
                      "an upload is kept as it is sent, so it has no Content-Encoding");
    if (exchange_header(exchange, "Content-Range"))
        return reject(problem, STATUS_BAD_REQUEST,
                      "an upload is a whole file, so it has no Content-Range");
    struct error *err = &problem->why.error;
    struct body body = {exchange};
    const struct upload_source source = {read_piece, &body, alias, digest};
    if (control_put_upload(control, caller, &source, out->digest, &out->size, &problem->why))
        return true;
    if (body.broken || (err->kind == ERR_LIMIT && !refusal_is_quota(&problem->why)))
        problem->status = status_of_unread_body(err->kind);
    return false;
}
