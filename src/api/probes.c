#include "api/probes.h"

#include "api/problem.h"
#include "api/respond.h"
#include "api/telemetry/metrics.h"
#include "base/text.h"
#include "control/cluster/cluster.h"

#define RETRY_AFTER_SECONDS "2"

enum {
    SCRAPERS_MAX = 16
};

void readiness_set(struct readiness *readiness, const char *obstacle)
{
    HOLD(&readiness->mutex);
    text_copy(readiness->obstacle, sizeof(readiness->obstacle), obstacle);
}

static bool is_unobstructed(struct readiness *readiness, struct error *why_not)
{
    HOLD(&readiness->mutex);
    return !readiness->obstacle[0] || fail(why_not, ERR_UNAVAILABLE, "%s", readiness->obstacle);
}

static bool is_ready(const struct probes *probes, struct error *why_not)
{
    return is_unobstructed(probes->readiness, why_not) &&
           (probes->control ? control_is_ready(probes->control, why_not)
                            : fail(why_not, ERR_UNAVAILABLE, "the server is starting"));
}

static bool asks_for(const struct http_exchange *exchange, const char *path)
{
    const struct url *url = &exchange->url;
    const char *captures[ROUTE_MAX_CAPTURES];
    bool below_api = url->segment_count && text_equal(url->segment[0], "api");
    return url_matches(url, below_api, path, captures) &&
           (text_equal(exchange->method, "GET") || text_equal(exchange->method, "HEAD"));
}

bool probes_answer_unready(const struct probes *probes, struct http_exchange *exchange)
{
    struct error why_not;
    if (!asks_for(exchange, "/readyz") || is_ready(probes, &why_not))
        return false;
    exchange_add_header(exchange, "Retry-After", RETRY_AFTER_SECONDS);
    exchange_respond(exchange, STATUS_UNAVAILABLE, TEXT_MEDIA_TYPE, text_slice(why_not.text));
    return true;
}

static void turn_down(void *context, struct http_exchange *exchange, int status,
                      const char *message)
{
    (void)context;
    const struct verdict verdict = problem_verdict(&(struct problem){.status = status});
    char request_id[ID_SIZE];
    id_new(request_id, "req_");
    json_t *problem = json_pack("{ss so ss sb s[]}", "code", verdict.code, "message",
                                json_repaired_string(text_slice(message)), "request_id", request_id,
                                "retryable", verdict.retryable, "details");
    exchange_add_header(exchange, "X-Request-Id", request_id);
    if (verdict.retryable)
        exchange_add_header(exchange, "Retry-After", RETRY_AFTER_SECONDS);
    respond_json(exchange, status, problem);
}

static void handle(void *context, struct http_exchange *exchange)
{
    const struct probes *probes = context;
    struct error why_not = {.text = "the server is starting"};
    if (probes_answer_unready(probes, exchange))
        return;
    if (asks_for(exchange, "/healthz") || asks_for(exchange, "/readyz")) {
        exchange_respond(exchange, STATUS_OK, TEXT_MEDIA_TYPE, text_slice("ok"));
    } else if (probes->worker_only && asks_for(exchange, "/metrics")) {
        metrics_respond(exchange, probes->control, false);
    } else if (probes->worker_only) {
        turn_down(context, exchange, STATUS_NOT_FOUND, WORKER_SERVES_NO_API);
    } else {
        is_ready(probes, &why_not);
        turn_down(context, exchange, STATUS_UNAVAILABLE, why_not.text);
    }
}

struct http_service probes_service(struct probes *probes)
{
    return (struct http_service){.handle = handle, .refuse = turn_down, .context = probes};
}

static void serve_metrics(void *context, struct http_exchange *exchange)
{
    const struct probes *probes = context;
    if (asks_for(exchange, "/metrics"))
        metrics_respond(exchange, probes->control, !probes->worker_only);
    else
        turn_down(context, exchange, STATUS_NOT_FOUND, "this listener has only /metrics");
}

struct http_service metrics_service(struct probes *probes)
{
    return (struct http_service){.handle = serve_metrics,
                                 .refuse = turn_down,
                                 .context = probes,
                                 .max_connections = SCRAPERS_MAX};
}
