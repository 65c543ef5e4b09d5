#include "api/telemetry/otlp.h"

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/trace.h"
#include "base/wait.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <strings.h>

#define TRACES_PATH "/v1/traces"

enum {
    SPANS_WAITING_MAX = 4096, /* a collector that is slow or away loses spans, and slows nothing */
    SEND_GAP_MS = 1000,
    SEND_MAX_MS = 5000,
    HOST_NAME_SIZE = 256,
};

/* As OTLP numbers them. */
enum {
    KIND_INTERNAL = 1,
    KIND_SERVER = 2,
    STATUS_CODE_ERROR = 2,
};

struct batch {
    struct trace_span *span;
    size_t count;
};

static struct {
    pthread_mutex_t mutex;
    struct batch waiting;
    atomic_uint_fast64_t dropped;
    CURL *curl;
    struct curl_slist *headers;
    int stop_event;
    pthread_t thread;
    bool started, failing;
} exporter = {PTHREAD_MUTEX_INITIALIZER, .stop_event = -1};

uint64_t otlp_count_dropped(void)
{
    return exporter.dropped;
}

static void take_span(const struct trace_span *span)
{
    struct batch *waiting = &exporter.waiting;
    HOLD(&exporter.mutex);
    if (waiting->count == SPANS_WAITING_MAX) {
        exporter.dropped++;
        return;
    }
    /* It doubles whenever it is full. */
    if (!(waiting->count & (waiting->count - 1)))
        waiting->span = must_realloc(waiting->span, MAX_OF(2 * waiting->count, 1) * sizeof(*span));
    waiting->span[waiting->count++] = *span;
}

static struct batch take_batch(void)
{
    HOLD(&exporter.mutex);
    struct batch batch = exporter.waiting;
    exporter.waiting = (struct batch){0};
    return batch;
}

static json_t *render_text(const char *key, const char *text)
{
    return json_pack("{ss s{so}}", "key", key, "value", "stringValue",
                     json_repaired_string(text_slice(text)));
}

/* OTLP's JSON has 64-bit numbers as strings. */
static json_t *render_number(int64_t number)
{
    return json_sprintf("%lld", (long long)number);
}

static json_t *render_span(const struct trace_span *span)
{
    json_t *attributes = json_array();
    for (const struct span_attribute *each = span->attribute;
         each < span->attribute + span->attribute_count; each++)
        json_array_append_new(attributes, each->is_number
                                              ? json_pack("{ss s{so}}", "key", each->key, "value",
                                                          "intValue", render_number(each->number))
                                              : render_text(each->key, each->text));
    return json_pack("{ss ss ss* so si so so so so*}", "traceId", span->trace_id, "spanId",
                     span->id, "parentSpanId", span->parent_id[0] ? span->parent_id : NULL, "name",
                     json_repaired_string(text_slice(span->name)), "kind",
                     span->serves_request ? KIND_SERVER : KIND_INTERNAL, "startTimeUnixNano",
                     render_number(span->start_ns), "endTimeUnixNano", render_number(span->end_ns),
                     "attributes", attributes, "status",
                     span->failed ? json_pack("{si}", "code", STATUS_CODE_ERROR) : NULL);
}

static void render_batch(struct batch batch, struct buf *out)
{
    char host[HOST_NAME_SIZE] = "";
    gethostname(host, sizeof(host) - 1);
    json_t *spans = json_array();
    for (size_t i = 0; i < batch.count; i++)
        json_array_append_new(spans, render_span(&batch.span[i]));
    json_auto_t *request = json_pack(
        "{s[{s{s[ooo]} s[{s{ss} so}]}]}", "resourceSpans", "resource", "attributes",
        render_text("service.name", "airlock"), render_text("service.version", AIRLOCK_VERSION),
        render_text("host.name", host), "scopeSpans", "scope", "name", "airlock", "spans", spans);
    json_append(out, request);
}

static size_t ignore_reply(const char *data, size_t size, size_t count, void *context)
{
    (void)data, (void)context;
    return size * count;
}

static void send_batch(void)
{
    struct batch batch = take_batch();
    autobuf struct buf body = {0};
    long status = 0;
    if (!batch.count)
        return;
    render_batch(batch, &body);
    free(batch.span);
    curl_easy_setopt(exporter.curl, CURLOPT_POSTFIELDS, buf_text(&body));
    CURLcode code = curl_easy_perform(exporter.curl);
    curl_easy_getinfo(exporter.curl, CURLINFO_RESPONSE_CODE, &status);
    bool failed = code != CURLE_OK || status / 100 != 2;
    if (failed)
        exporter.dropped += batch.count;
    if (failed && !exporter.failing && code != CURLE_OK)
        log_warning("traces are lost until their collector is back: %s", curl_easy_strerror(code));
    else if (failed && !exporter.failing)
        log_warning("traces are lost until their collector takes them: it answers %ld", status);
    exporter.failing = failed;
}

static void *export(void *unused)
{
    (void)unused;
    struct error stopped;
    while (wait_sleep(SEND_GAP_MS, wait_until_canceled(exporter.stop_event), &stopped))
        send_batch();
    send_batch();
    return NULL;
}

bool otlp_check_endpoint(const char *url, struct error *err)
{
    CURLU *parsed = curl_url();
    bool valid = (!strncasecmp(url, "http://", strlen("http://")) ||
                  !strncasecmp(url, "https://", strlen("https://"))) &&
                 !strpbrk(url, "?#") && curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return valid || fail(err, ERR_INVALID,
                         "--otlp-endpoint takes a URL such as http://collector.example.com:4318");
}

/* People give the collector's address, or the whole path. */
static char *traces_url(const char *url)
{
    size_t size = strlen(url), path_size = strlen(TRACES_PATH);
    while (url[size - 1] == '/')
        size--;
    if (size > path_size && text_starts(url + size - path_size, TRACES_PATH))
        size -= path_size;
    return must_format("%.*s" TRACES_PATH, (int)size, url);
}

bool otlp_start(const char *url, struct error *err)
{
    autofree char *target = traces_url(url);
    CURL *curl = exporter.curl = curl_easy_init();
    if (!curl)
        return fail(err, ERR_SYSTEM, "set libcurl up");
    exporter.headers = curl_slist_append(NULL, "Content-Type: application/json");
    exporter.headers = curl_slist_append(exporter.headers, "Expect:");
    curl_easy_setopt(curl, CURLOPT_URL, target);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, exporter.headers);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)SEND_MAX_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, ignore_reply);
    if (!event_open(&exporter.stop_event, err))
        return false;
    errno = pthread_create(&exporter.thread, NULL, export, NULL);
    exporter.started = errno == 0;
    if (exporter.started)
        trace_set_sink(take_span);
    return exporter.started || fail_errno(err, "start the exporter of traces");
}

void otlp_stop(void)
{
    if (exporter.started) {
        trace_set_sink(NULL);
        event_raise(exporter.stop_event);
        pthread_join(exporter.thread, NULL);
    }
    exporter.started = false;
    fd_drop(&exporter.stop_event);
    curl_slist_free_all(pointer_move((void *)&exporter.headers));
    curl_easy_cleanup(pointer_move((void *)&exporter.curl));
}
