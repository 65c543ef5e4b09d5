#include "cli/client.h"

#include "base/id.h"
#include "base/text.h"
#include "cli/interrupt.h"
#include "http/url.h"

enum {
    MAX_PAGES = 1000,
    CALL_WAIT_MS = 120 * 1000,
    OPERATION_WAIT_MS = 60 * 60 * 1000,
    POLL_PAUSE_MS = 50,
    PROBE_PAUSE_MS = 200,
    PROBE_WAIT_MS = 5 * 1000,
    RATE_PAUSE_MS = 1000,
    RATE_TRIES_MAX = 10,
    REPLY_MAX_SIZE = 32 * MIB,
};

void client_free(struct client *client)
{
    transport_free(&client->transport);
    endpoint_free(&client->endpoint);
}

char *item_path(const char *collection, const char *item, const char *suffix)
{
    autobuf struct buf encoded = {0};
    url_encode(&encoded, item);
    return must_format("%s/%s%s", collection, buf_text(&encoded), suffix);
}

const char *reply_text(const json_t *object, const char *key)
{
    const char *text = json_text_at(object, key);
    return text ? text : "";
}

const char *reply_detail(const json_t *problem, const char *key)
{
    const json_t *details = json_object_get(problem, "details");
    for (size_t i = 0; i < json_array_size(details); i++)
        if (text_equal(reply_text(json_array_get(details, i), "key"), key))
            return reply_text(json_array_get(details, i), "value");
    return "";
}

static struct wait client_wait(const struct client *client, int64_t timeout_ms)
{
    return client->uninterruptible ? wait_for(timeout_ms) : wait_interruptibly(timeout_ms);
}

static size_t collect_reply(char *data, size_t size, size_t count, void *context)
{
    struct buf *reply = context;
    if (size * count > REPLY_MAX_SIZE - reply->size)
        return 0;
    buf_append(reply, data, size * count);
    return size * count;
}

static void headers_drop(struct curl_slist **headers)
{
    curl_slist_free_all(*headers);
}

static void add_header(struct curl_slist **headers, const char *start, const char *rest)
{
    autofree char *line = must_format("%s%s", start, rest);
    if (!(*headers = curl_slist_append(*headers, line)))
        abort();
}

bool client_send(struct client *client, const struct call *call, long *status, struct buf *reply,
                 struct error *err)
{
    autofree char *url = must_format("%s%s", client->endpoint.url, call->path);
    if (!transport_prepare(&client->transport, url, err))
        return false;
    CURL *easy = client->transport.easy;
    __attribute__((cleanup(headers_drop))) struct curl_slist *headers = NULL;
    autobuf struct buf body = {0};
    if (client->endpoint.token)
        add_header(&headers, "Authorization: Bearer ", client->endpoint.token);
    add_header(&headers, "Prefer: wait=", call->patient ? "30" : "0");
    if (call->if_match)
        add_header(&headers, "If-Match: ", call->if_match);
    if (!text_equal(call->method, "GET")) {
        char key[ID_SIZE];
        id_new(key, "cli_");
        add_header(&headers, "Idempotency-Key: ", call->key ? call->key : key);
        add_header(&headers, "Content-Type: ", "application/json");
        if (call->body)
            json_append(&body, call->body);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, buf_text(&body));
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    }
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, collect_reply);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, reply);
    struct wait wait = client_wait(client, call->timeout_ms ? call->timeout_ms : CALL_WAIT_MS);
    if (!transport_perform(&client->transport, wait, err))
        return false;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, status);
    return true;
}

static const char *advice_on_environment(const struct client *client)
{
    if (client->endpoint.from_login)
        return ". A saved login chose this server: renew it with 'airlock login', or go back to "
               "the "
               "local server with 'airlock logout'";
    return client->endpoint.from_environment
               ? ". AIRLOCK_URL and AIRLOCK_TOKEN chose this server; for the local one, renew them "
                 "with: eval \"$(airlock env)\""
               : "";
}

/* `state` is that of a sandbox which refused a request because of it, or "". */
static const char *advice_on_state(const char *state)
{
    if (text_starts(state, "paus") || text_starts(state, "suspend"))
        return ". Use 'airlock wake' first";
    if (text_starts(state, "stop"))
        return ". Use 'airlock start' first";
    if (text_equal(state, "failed"))
        return ". 'airlock inspect' says why, and 'airlock start' boots its disk, if it has one";
    return "";
}

bool client_explain_refusal(const struct client *client, long status, const json_t *problem,
                            struct error *err)
{
    const char *message = json_text_at(problem, "message");
    if (!message)
        return fail(err, ERR_PROTOCOL, "%s answered with status %ld, and not as Airlock's API does",
                    client->endpoint.url, status);
    if (status == 401 && client->endpoint.token)
        return fail(err, ERR_DENIED, "%s refused the token%s", client->endpoint.url,
                    advice_on_environment(client));
    if (text_equal(reply_detail(problem, "reason"), "policy_changed"))
        return fail(err, ERR_CONFLICT, "%s", message);
    return fail(err, status == 404 ? ERR_NOT_FOUND : ERR_INVALID, "%s%s", message,
                advice_on_state(reply_detail(problem, "state")));
}

/* The rate limit comes before all else, so a request that it refused has had no effect. */
static bool send_within_rate(struct client *client, const struct call *call, long *status,
                             struct buf *reply, struct error *err)
{
    for (int tries = 1; client_send(client, call, status, reply, err); tries++) {
        json_auto_t *problem = NULL;
        if (*status != 429 || tries == RATE_TRIES_MAX ||
            !json_parse(buf_slice(reply), &problem, err) ||
            !text_equal(reply_detail(problem, "reason"), "request_rate"))
            return true;
        buf_free(reply);
        if (!wait_sleep(RATE_PAUSE_MS, client_wait(client, CALL_WAIT_MS), err))
            break;
    }
    return false;
}

static bool reach(struct client *client, const struct call *call, long *status, struct buf *reply,
                  struct error *err)
{
    struct error cause = {0};
    return send_within_rate(client, call, status, reply, &cause) ||
           fail(err, cause.kind, "cannot reach %s: %s%s", client->endpoint.url, cause.text,
                advice_on_environment(client));
}

bool client_call_raw(struct client *client, const struct call *call, struct buf *out,
                     struct error *err)
{
    long status = 0;
    json_auto_t *problem = NULL;
    if (!reach(client, call, &status, out, err))
        return false;
    if (status / 100 == 2)
        return true;
    IGNORE(json_parse(buf_slice(out), &problem, err));
    return client_explain_refusal(client, status, problem, err);
}

bool client_call(struct client *client, const struct call *call, json_t **out, struct error *err)
{
    long status = 0;
    autobuf struct buf reply = {0};
    struct error cause = {0};
    if (!reach(client, call, &status, &reply, err))
        return false;
    if (status == 204)
        buf_append_text(&reply, "{}");
    json_auto_t *body = NULL;
    if (!json_parse(buf_slice(&reply), &body, &cause) || !json_is_object(body) || status / 100 != 2)
        return client_explain_refusal(client, status, body, err);
    if (out)
        *out = json_incref(body);
    return true;
}

bool client_get(struct client *client, const char *path, json_t **out, struct error *err)
{
    return client_call(client, &(struct call){"GET", path, .patient = true}, out, err);
}

static bool is_ready(struct client *client)
{
    const struct call probe = {"GET", "/readyz", .timeout_ms = PROBE_WAIT_MS};
    long status = 0;
    autobuf struct buf reply = {0};
    struct error ignored = {0};
    return endpoint_renew(&client->endpoint, &ignored) &&
           client_send(client, &probe, &status, &reply, &ignored) && status == 200;
}

bool client_await_server(struct client *client, struct wait wait, struct error *err)
{
    while (!is_ready(client))
        if (!wait_sleep(PROBE_PAUSE_MS, wait, err))
            return false;
    return true;
}

bool client_was_refused(const struct error *err)
{
    /* ERR_PROTOCOL may be a proxy's 502 or 504, in place of an answer that it lost. */
    return err->kind != ERR_CANCELED && err->kind != ERR_CLOSED && err->kind != ERR_TIMEOUT &&
           err->kind != ERR_PROTOCOL;
}

char *client_reply_header(struct client *client, const char *name)
{
    struct curl_header *header = NULL;
    return curl_easy_header(client->transport.easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? must_strdup(header->value)
               : NULL;
}

static bool is_unfinished(const json_t *operation)
{
    const char *state = reply_text(operation, "state");
    return !json_is_object(operation) || text_equal(state, "queued") ||
           text_equal(state, "running");
}

bool client_finish(struct client *client, const json_t *accepted, json_t **out, struct error *err)
{
    autofree char *path = item_path("/v1/operations", reply_text(accepted, "operation_id"), "");
    json_auto_t *operation = json_incref(json_object_get(accepted, "operation"));
    struct wait wait = client_wait(client, OPERATION_WAIT_MS);
    /* The server does the waiting. The pause is for one that is too busy to. */
    for (int64_t pause_ms = 0; is_unfinished(operation); pause_ms = POLL_PAUSE_MS) {
        json_decref(pointer_move(&operation));
        if (!wait_sleep(pause_ms, wait, err) || !client_get(client, path, &operation, err))
            return false;
    }
    if (out)
        *out = json_incref(operation);
    const char *state = reply_text(operation, "state");
    const json_t *cause = json_object_get(operation, "terminal_error");
    const char *message = json_text_at(cause, "message");
    return text_equal(state, "succeeded") ||
           fail(err, ERR_INVALID, "%s%s", message ? message : state,
                advice_on_state(reply_text(cause, "state")));
}

bool client_operate(struct client *client, const struct call *call, json_t **out, struct error *err)
{
    json_auto_t *accepted = NULL;
    return client_call(client, call, &accepted, err) && client_finish(client, accepted, out, err);
}

bool client_find_data_plane(struct client *client, struct error *err)
{
    struct endpoint *endpoint = &client->endpoint;
    json_auto_t *info = NULL;
    if (endpoint->data_url)
        return true;
    if (!client_get(client, "/v1/info", &info, err))
        return fail_wrap(err, "find the data plane");
    if (json_text_at(info, "data_plane_url")) {
        endpoint->data_url = must_strdup(json_text_at(info, "data_plane_url"));
        return true;
    }
    json_int_t port = json_integer_value(json_object_get(info, "data_plane_port"));
    autofree char *scheme = transport_url_part(endpoint->url, CURLUPART_SCHEME);
    autofree char *host = transport_url_part(endpoint->url, CURLUPART_HOST);
    if (port <= 0 || port > UINT16_MAX || !scheme || !host)
        return fail(err, ERR_PROTOCOL, "the server did not say where its data plane is");
    endpoint->data_url = must_format("%s://%s:%d", scheme, host, (int)port);
    return true;
}

bool client_list(struct client *client, const char *path, json_t *into, struct error *err)
{
    json_auto_t *page = NULL;
    for (size_t pages = 0; pages < MAX_PAGES; pages++) {
        autobuf struct buf next = {0};
        buf_printf(&next, "%s&cursor=", path);
        url_encode(&next, reply_text(page, "next_cursor"));
        json_decref(pointer_move(&page));
        if (!client_get(client, buf_text(&next), &page, err))
            return false;
        json_array_extend(into, json_object_get(page, "data"));
        if (!json_text_at(page, "next_cursor"))
            return true;
    }
    return fail(err, ERR_LIMIT, "the list has more than %d pages", MAX_PAGES);
}
