#include "store/s3/request.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/id.h"
#include "base/text.h"
#include "store/s3/signature.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <time.h>

enum {
    CONNECT_MS = 4 * 1000,
    FIRST_STALL_MS = 5 * 1000, /* with no byte either way; a new connection often helps */
    STALL_MS = 10 * 1000,
    SLOW_STALL_MS = 60 * 1000,
    ATTEMPTS_MAX = 5,
    FIRST_PAUSE_MS = 100,   /* it doubles, and gets up to as much again by chance */
    LOST_MAX_MS = 7 * 1000, /* no attempt begins after this long in stalls and pauses */
    PROGRESS_SIZE = MIB,    /* a download that got this much further has its retries anew */
    POLL_MS = 250,
    REPLY_MAX = 256 * KIB,
    BUFFER_SIZE = 256 * KIB,
    HEADERS_MAX = 6,
};

/* The multi handle holds the connection. */
struct s3_link {
    CURLM *multi;
    CURL *easy;
};

struct exchange {
    const struct s3_site *site;
    const struct s3_request *request;
    struct s3_link *link;
    char body_digest[DIGEST_SIZE];
    struct buf body_md5;
    uint64_t delivered; /* to the sink */

    /* Of one attempt. */
    uint64_t repeated; /* what is to be skipped if the server ignores the range */
    struct buf text;
    struct error sink_failure;
    curl_off_t moved;
    int64_t moved_at;
    char cause[CURL_ERROR_SIZE];
};

bool s3_client_open(const char *url, struct s3_client *out, struct error *err)
{
    *out = (struct s3_client){.mutex = PTHREAD_MUTEX_INITIALIZER};
    return s3_site_read(url, &out->site, err);
}

static void link_free(struct s3_link *link)
{
    curl_easy_cleanup(link->easy);
    if (link->multi)
        curl_multi_cleanup(link->multi);
    free(link);
}

void s3_client_close(struct s3_client *client)
{
    while (client->idle_count)
        link_free(client->idle[--client->idle_count]);
    s3_site_free(&client->site);
}

static struct s3_link *link_take(struct s3_client *client)
{
    HOLD(&client->mutex);
    if (client->idle_count)
        return client->idle[--client->idle_count];
    struct s3_link *link = must_alloc(sizeof(*link));
    link->easy = curl_easy_init();
    link->multi = curl_multi_init();
    if (link->easy && link->multi)
        return link;
    link_free(link);
    return NULL;
}

static void link_return(struct s3_client *client, struct s3_link *link)
{
    curl_easy_reset(link->easy);
    HOLD(&client->mutex);
    if (client->idle_count < S3_IDLE_MAX)
        client->idle[client->idle_count++] = link;
    else
        link_free(link);
}

void s3_answer_free(struct s3_answer *answer)
{
    s3_reply_free(&answer->reply);
    *answer = (struct s3_answer){0};
}

static long status_of(const struct exchange *exchange)
{
    long status = 0;
    curl_easy_getinfo(exchange->link->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_body(char *data, size_t unit, size_t count, void *context)
{
    struct exchange *exchange = context;
    const struct s3_request *request = exchange->request;
    size_t size = unit * count;
    long status = status_of(exchange);
    if (!request->sink || status / 100 != 2) {
        if (size > REPLY_MAX - exchange->text.size)
            return CURL_WRITEFUNC_ERROR;
        buf_append(&exchange->text, data, size);
        return size;
    }
    size_t skipped = status == 206 ? 0 : MIN_OF(size, exchange->repeated);
    exchange->repeated -= skipped;
    exchange->delivered += size - skipped;
    const struct slice fresh = {(const uint8_t *)data + skipped, size - skipped};
    return request->sink(request->context, fresh, &exchange->sink_failure) ? size
                                                                           : CURL_WRITEFUNC_ERROR;
}

static int on_progress(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)to_send;
    struct exchange *exchange = context;
    if (exchange->moved != received + sent)
        exchange->moved_at = clock_steady_ms();
    exchange->moved = received + sent;
    return 0;
}

static void add_line(struct curl_slist **lines, const char *name, const char *value)
{
    autowipe struct buf line = {0};
    buf_printf(&line, "%s:%s%s", name, *value ? " " : "", value);
    *lines = curl_slist_append(*lines, buf_text(&line));
    if (!*lines)
        abort();
}

static struct curl_slist *make_headers(const struct exchange *exchange, const char *path)
{
    const struct s3_site *site = exchange->site;
    const struct s3_request *request = exchange->request;
    char now[sizeof("20130524T000000Z")], range[48];
    struct tm parts;
    if (!gmtime_r(&(time_t){clock_wall_ms() / 1000}, &parts) ||
        !strftime(now, sizeof(now), "%Y%m%dT%H%M%SZ", &parts))
        abort();
    text_format(range, sizeof(range), "bytes=%" PRIu64 "-", exchange->delivered);

    struct s3_header header[HEADERS_MAX];
    size_t count = 0;
    if (exchange->body_md5.size)
        header[count++] = (struct s3_header){"content-md5", buf_text(&exchange->body_md5)};
    header[count++] = (struct s3_header){"host", site->host};
    if (exchange->delivered)
        header[count++] = (struct s3_header){"range", range};
    header[count++] = (struct s3_header){"x-amz-content-sha256", exchange->body_digest};
    header[count++] = (struct s3_header){"x-amz-date", now};
    if (site->session_token)
        header[count++] = (struct s3_header){"x-amz-security-token", site->session_token};
    autobuf struct buf authorization = {0};
    s3_sign(&authorization, site,
            &(struct s3_signing){request->method, path, request->query ? request->query : "",
                                 header, count, exchange->body_digest, now});

    struct curl_slist *lines = NULL;
    for (size_t i = 0; i < count; i++)
        add_line(&lines, header[i].name, header[i].value);
    add_line(&lines, "authorization", buf_text(&authorization));
    /* With no value, these keep libcurl from sending its own. */
    add_line(&lines, "Expect", "");
    add_line(&lines, "Content-Type", "");
    return lines;
}

static void set_connection_options(CURL *easy, const struct s3_site *site)
{
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "airlock/" AIRLOCK_VERSION);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* or it waits for a resolver that hangs */
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)BUFFER_SIZE);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)BUFFER_SIZE);
    if (site->authorities.size) {
        struct curl_blob pem = {site->authorities.data, site->authorities.size, CURL_BLOB_NOCOPY};
        curl_easy_setopt(easy, CURLOPT_CAINFO_BLOB, &pem);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
}

/* The headers are to be freed after the attempt. */
static struct curl_slist *prepare(struct exchange *exchange)
{
    const struct s3_site *site = exchange->site;
    const struct s3_request *request = exchange->request;
    autobuf struct buf path = {0};
    buf_printf(&path, "%s%s", site->root, request->name || !site->root[0] ? "/" : "");
    if (request->name) {
        s3_encode(&path, site->prefix, true);
        s3_encode(&path, request->name, true);
    }
    autofree char *url =
        must_format("%s://%s%s%s%s", site->scheme, site->host, buf_text(&path),
                    request->query ? "?" : "", request->query ? request->query : "");
    struct curl_slist *headers = make_headers(exchange, buf_text(&path));
    CURL *easy = exchange->link->easy;
    set_connection_options(easy, site);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    if (text_equal(request->method, "PUT") || text_equal(request->method, "POST")) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS,
                         request->body.size ? (const char *)request->body.data : "");
    }
    if (text_equal(request->method, "HEAD"))
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, exchange->cause);

    exchange->repeated = exchange->delivered;
    exchange->moved = 0;
    exchange->moved_at = clock_steady_ms();
    buf_clear(&exchange->text);
    return headers;
}

static bool perform(struct exchange *exchange, int stall_ms, struct wait wait, struct error *err)
{
    CURLM *multi = exchange->link->multi;
    CURLMcode problem = curl_multi_add_handle(multi, exchange->link->easy);
    int running = 0;
    while (!problem && !(problem = curl_multi_perform(multi, &running)) && running) {
        if (clock_steady_ms() - exchange->moved_at >= stall_ms)
            return fail(err, ERR_UNAVAILABLE, "it was silent for %d s", stall_ms / 1000);
        struct curl_waitfd cancel = {wait.cancel_fd, CURL_WAIT_POLLIN};
        problem = curl_multi_poll(multi, &cancel, wait.cancel_fd >= 0, POLL_MS, NULL);
        if (!wait_sleep(0, wait, err))
            return err->kind == ERR_TIMEOUT && fail(err, ERR_UNAVAILABLE, "no answer came in time");
    }
    const CURLMsg *outcome = curl_multi_info_read(multi, &running);
    if (problem || !outcome)
        return fail(err, ERR_SYSTEM, "libcurl: %s", curl_multi_strerror(problem));
    if (exchange->sink_failure.kind) {
        *err = exchange->sink_failure;
        return false;
    }
    CURLcode result = outcome->data.result;
    const char *cause = exchange->cause[0] ? exchange->cause : curl_easy_strerror(result);
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
        return fail(err, ERR_PRECONDITION, "%s (AWS_CA_BUNDLE names the authorities to trust)",
                    cause);
    if (result == CURLE_WRITE_ERROR)
        return fail(err, ERR_UNAVAILABLE, "its answer has more than %zu KiB", REPLY_MAX / KIB);
    return result == CURLE_OK || fail(err, ERR_UNAVAILABLE, "%s", cause);
}

static const char *header_of(const struct exchange *exchange, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(exchange->link->easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

static bool may_pass(const struct s3_answer *answer)
{
    /* The last two are a body that was damaged on its way. */
    static const char *const codes[] = {"RequestTimeout", "OperationAborted",
                                        "InternalError",  "SlowDown",
                                        "BadDigest",      "XAmzContentSHA256Mismatch"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (text_equal(answer->reply.code, codes[i]))
            return true;
    return (answer->status >= 500 && answer->status != 501) || answer->status == 408 ||
           answer->status == 429;
}

static bool judge(const struct exchange *exchange, struct s3_answer *out, struct error *err)
{
    const struct s3_reply *reply = &out->reply;
    out->status = status_of(exchange);
    bool has_xml = s3_reply_parse(buf_slice(&exchange->text), &out->reply);
    if (out->status / 100 == 2 && !reply->is_error) {
        if (!text_copy(out->etag, sizeof(out->etag), header_of(exchange, "etag")))
            out->etag[0] = 0;
        return has_xml || !exchange->request->wants_xml ||
               fail(err, ERR_UNAVAILABLE, "its answer is not S3's, or was cut short");
    }
    bool missing =
        out->status == 404 && exchange->request->name && !text_equal(reply->code, "NoSuchBucket");
    error_set(err,
              may_pass(out) ? ERR_UNAVAILABLE
              : missing     ? ERR_NOT_FOUND
                            : ERR_PRECONDITION,
              "it answered %ld%s%s%s%s", out->status, reply->code[0] ? " " : "", reply->code,
              reply->message[0] ? ": " : "", reply->message);
    const char *region = header_of(exchange, "x-amz-bucket-region");
    char printable[64];
    text_printable(printable, sizeof(printable), region, strlen(region));
    return region[0] && !text_equal(region, exchange->site->region) &&
           fail_wrap(err, "its region is %s, and not %s", printable, exchange->site->region);
}

static bool attempt(struct exchange *exchange, int stall_ms, struct s3_answer *out,
                    struct wait wait, struct error *err)
{
    struct curl_slist *headers = prepare(exchange);
    s3_answer_free(out);
    bool answered = perform(exchange, stall_ms, wait, err) && judge(exchange, out, err);
    curl_multi_remove_handle(exchange->link->multi, exchange->link->easy);
    curl_slist_free_all(headers);
    return answered;
}

static bool persist(struct exchange *exchange, struct s3_answer *out, struct wait wait,
                    struct error *err)
{
    int64_t lost_ms = 0;
    for (int failures = 0;;) {
        uint64_t before = exchange->delivered;
        int stall_ms = failures ? STALL_MS : FIRST_STALL_MS;
        if (attempt(exchange, exchange->request->is_slow ? SLOW_STALL_MS : stall_ms, out, wait,
                    err))
            return true;
        if (exchange->delivered - before >= PROGRESS_SIZE)
            lost_ms = failures = 0;
        uint16_t chance = 0;
        random_fill(&chance, sizeof(chance));
        int64_t pause_ms = FIRST_PAUSE_MS << failures;
        pause_ms += chance % pause_ms;
        lost_ms += clock_steady_ms() - exchange->moved_at + pause_ms;
        if (err->kind != ERR_UNAVAILABLE || ++failures == ATTEMPTS_MAX || lost_ms > LOST_MAX_MS)
            return false;
        struct error ended;
        if (!wait_sleep(pause_ms, wait, &ended))
            return ended.kind == ERR_CANCELED && fail(err, ERR_CANCELED, "canceled");
    }
}

/* Not every server checks the SHA-256 that is signed. An OpenSSL in FIPS mode has no MD5. */
static void add_md5(struct buf *out, struct slice body)
{
    uint8_t hash[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    if (body.size && EVP_Digest(body.data, body.size, hash, &size, EVP_md5(), NULL))
        base64_encode(out, (struct slice){hash, size});
}

bool s3_send(struct s3_client *client, const struct s3_request *request, struct s3_answer *out,
             struct wait wait, struct error *err)
{
    struct exchange exchange = {&client->site, request, link_take(client)};
    if (!exchange.link)
        return fail(err, ERR_SYSTEM, "libcurl did not start");
    digest_bytes(exchange.body_digest, request->body);
    add_md5(&exchange.body_md5, request->body);
    bool answered = persist(&exchange, out, wait, err);
    link_return(client, exchange.link);
    buf_free(&exchange.body_md5);
    buf_free(&exchange.text);
    if (answered || exchange.sink_failure.kind || err->kind == ERR_CANCELED)
        return answered;
    return fail_wrap(err, "the bucket %s%s", client->site.label,
                     err->kind == ERR_UNAVAILABLE ? " is out of reach" : "");
}
