#include "api/download.h"

#include "base/clock.h"
#include "base/text.h"
#include "http/range.h"

#include <inttypes.h>
#include <time.h>

enum {
    STATUS_WHOLE = 200,
    STATUS_PARTIAL = 206,
    STATUS_BEYOND_THE_END = 416,
};

/* By whole lines, since another header's value may hold the name. */
static void add_once(struct http_exchange *exchange, const char *name, const char *value)
{
    const char *added = buf_text(&exchange->response_headers);
    autofree char *line = must_format("\n%s:", name);
    if (!text_starts(added, line + 1) && !strstr(added, line))
        exchange_add_header(exchange, name, value);
}

/* A browser must save what a guest sends, and never run or keep it. */
static void add_guards(struct http_exchange *exchange, const char *path, bool tar)
{
    size_t size = strlen(path);
    while (size && path[size - 1] == '/')
        size--;
    autofree char *trimmed = must_strndup(path, size);
    const char *slash = strrchr(trimmed, '/');
    autobuf struct buf disposition = {0};
    buf_append_text(&disposition, "attachment; filename*=UTF-8''");
    url_encode(&disposition, slash ? slash + 1 : trimmed);
    buf_append_text(&disposition, tar ? ".tar" : "");
    exchange_add_header(exchange, "Content-Disposition", buf_text(&disposition));
    exchange_add_header(exchange, "Content-Security-Policy", "sandbox; default-src 'none'");
    add_once(exchange, "X-Content-Type-Options", "nosniff");
    add_once(exchange, "Cache-Control", "no-store");
}

static void relay(struct http_exchange *exchange, struct download *download, int status,
                  const char *content_type)
{
    struct error err;
    if (download->sized
            ? !exchange_begin_sized_stream(exchange, status, content_type, download->size, &err)
            : !exchange_begin_stream(exchange, status, content_type, (struct slice){0}, &err))
        return;
    for (bool more = !text_equal(exchange->method, "HEAD"); more;) {
        struct slice piece;
        if (!download_next(download, &piece, exchange_wait(exchange), &err) ||
            !exchange_write(exchange, piece, &err))
            return;
        more = piece.size != 0;
    }
    exchange_end_stream(exchange, (struct slice){0});
}

bool download_respond_part(struct http_exchange *exchange, const struct visit *visit,
                           const struct file_place *place, const struct download_request *request,
                           const char *content_type, struct refusal *why)
{
    autodownload struct download download = {0};
    if (!download_begin(visit->link.fd, place, request, &download, visit->wait, &why->error))
        return visit_failed(visit, why);
    add_guards(exchange, place->path, request->tar);
    relay(exchange, &download, STATUS_WHOLE, content_type);
    return true;
}

static void add_file_headers(struct http_exchange *exchange, const struct download *download)
{
    char date[64];
    struct tm parts;
    time_t modified = MAX_OF(download->modified_ns, 0) / NS_PER_SECOND;
    if (gmtime_r(&modified, &parts) && strftime(date, sizeof(date), "%a, %d %b %Y %T GMT", &parts))
        exchange_add_header(exchange, "Last-Modified", date);
    exchange_add_header(exchange, "Accept-Ranges", download->sized ? "bytes" : "none");
}

static void relay_range(struct http_exchange *exchange, struct download *download,
                        const char *content_type)
{
    autofree char *range =
        download->size ? must_format("bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, download->offset,
                                     download->offset + download->size - 1, download->file_size)
                       : must_format("bytes */%" PRIu64, download->file_size);
    exchange_add_header(exchange, "Content-Range", range);
    if (download->size)
        relay(exchange, download, STATUS_PARTIAL, content_type);
    else
        exchange_respond(exchange, STATUS_BEYOND_THE_END, NULL, (struct slice){0});
}

bool download_respond(struct http_exchange *exchange, const struct visit *visit,
                      const struct file_place *place, bool tar, const char *content_type,
                      struct refusal *why)
{
    const char *header = exchange_header(exchange, "Range");
    struct http_range range = {0};
    /* A date cannot prove that a file is unchanged, so If-Range gets all of it. */
    bool ranged = !tar && header && !exchange_header(exchange, "If-Range") &&
                  http_parse_range(header, &range);
    const struct download_request request = {range.offset, range.length, tar};
    autodownload struct download download = {0};
    if (!download_begin(visit->link.fd, place, &request, &download, visit->wait, &why->error))
        return visit_failed(visit, why);
    if (ranged && !download.sized)
        return fail(&why->error, ERR_INVALID, "the file has no known size, so it has no ranges");
    add_guards(exchange, place->path, tar);
    if (!tar)
        add_file_headers(exchange, &download);
    if (ranged)
        relay_range(exchange, &download, content_type);
    else
        relay(exchange, &download, STATUS_WHOLE, content_type);
    return true;
}
