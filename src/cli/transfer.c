#include "cli/transfer.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"

enum {
    /* Longer than the server waits for a guest, so that its reason is what the person sees. */
    STALL_MS = 120 * 1000,
    /* The server is silent while the guest unpacks what has been sent. */
    UNPACKING_MS = 30 * 60 * 1000,
    REPLY_MAX_SIZE = 64 * KIB,
    STATUS_CONTINUE = 100,
    STATUS_OK = 200,
    STATUS_CREATED = 201,
};

void transfer_free(struct transfer *transfer)
{
    progress_break(&transfer->progress);
    http_reader_free(&transfer->reader);
    transport_free(&transfer->transport);
}

static bool send_bytes(struct transfer *transfer, const struct buf *bytes, struct error *err)
{
    return stream_write_all(&transfer->transport.stream, buf_slice(bytes), UNPACKING_MS,
                            wait_until_canceled(interrupts_fd()), err);
}

static bool expect_status(struct transfer *transfer, const struct http_head *head, int status,
                          struct error *err)
{
    transfer->size = head->content_length;
    if (head->status == status)
        return true;
    autobuf struct buf body = {0};
    json_auto_t *problem = NULL;
    IGNORE(http_read_whole_body(&transfer->reader, REPLY_MAX_SIZE, &body,
                                wait_interruptibly(STALL_MS), err) &&
           json_parse(buf_slice(&body), &problem, err));
    return client_explain_refusal(transfer->client, head->status, problem, err);
}

static bool await_status(struct transfer *transfer, int status, int64_t timeout_ms,
                         struct error *err)
{
    const struct http_head *head = NULL;
    return (http_read_head(&transfer->reader, &head, wait_interruptibly(timeout_ms), err) ||
            fail_wrap(err, "wait for the server")) &&
           expect_status(transfer, head, status, err);
}

static bool ask(struct transfer *transfer, struct client *client, const char *method,
                const char *path, struct error *err)
{
    const char *url = client->endpoint.url;
    transfer->client = client;
    if (!transport_connect(&transfer->transport, url, wait_interruptibly(STALL_MS), err))
        return fail_wrap(err, "cannot reach %s", url);
    transfer->reader = http_reader_on(&transfer->transport.stream, HTTP_RESPONSES);

    autofree char *root = transport_url_part(url, CURLUPART_PATH);
    autofree char *host = transport_url_authority(url);
    autofree char *target = must_format("%s%s", root && !text_equal(root, "/") ? root : "", path);
    autofree char *credentials = must_format("Bearer %s", client->endpoint.token);
    autobuf struct buf head = {0};
    http_put_request_line(&head, method, target);
    http_put_header(&head, "Host", host);
    http_put_header(&head, "Authorization", credentials);
    if (!text_equal(method, "GET")) {
        http_put_header(&head, "Transfer-Encoding", "chunked");
        http_put_header(&head, "Expect", "100-continue");
    }
    http_put_end(&head);
    return send_bytes(transfer, &head, err);
}

bool transfer_get(struct transfer *transfer, struct client *client, const char *path,
                  struct error *err)
{
    return ask(transfer, client, "GET", path, err) &&
           await_status(transfer, STATUS_OK, STALL_MS, err);
}

bool transfer_put(struct transfer *transfer, struct client *client, const char *path,
                  struct error *err)
{
    return ask(transfer, client, "PUT", path, err) &&
           await_status(transfer, STATUS_CONTINUE, STALL_MS, err);
}

bool transfer_post(struct transfer *transfer, struct client *client, const char *path,
                   struct error *err)
{
    return ask(transfer, client, "POST", path, err) &&
           await_status(transfer, STATUS_CONTINUE, STALL_MS, err);
}

bool transfer_read(void *context, struct slice *out, struct error *err)
{
    struct transfer *transfer = context;
    /* A read that never has to wait would not notice an interrupt. */
    if (!wait_sleep(0, wait_interruptibly(STALL_MS), err) ||
        !http_read_body(&transfer->reader, out, wait_interruptibly(STALL_MS), err))
        return fail_wrap(err, "the copy broke off (a file may be unreadable or have shrunk, or "
                              "the sandbox has stopped running)");
    progress_add(&transfer->progress, out->size);
    return true;
}

/* In the middle of an upload, the server speaks only to refuse it, as when the disk is full. */
static bool send_unless_refused(struct transfer *transfer, const struct buf *bytes,
                                struct error *err)
{
    bool sent = send_bytes(transfer, bytes, err);
    const struct http_head *head = NULL;
    struct error silence;
    if (http_read_head(&transfer->reader, &head, wait_interruptibly(0), &silence))
        return expect_status(transfer, head, 0, err);
    return sent || fail_wrap(err, "send to the server");
}

bool transfer_write(void *context, struct slice data, struct error *err)
{
    struct transfer *transfer = context;
    autobuf struct buf chunk = {0};
    http_put_chunk(&chunk, data);
    progress_add(&transfer->progress, data.size);
    return send_unless_refused(transfer, &chunk, err);
}

static bool commit(struct transfer *transfer, int status, struct error *err)
{
    autobuf struct buf end = {0};
    http_put_last_chunk(&end, NULL);
    /* If it could not be sent, the answer still says why. */
    IGNORE(send_bytes(transfer, &end, err));
    return await_status(transfer, status, UNPACKING_MS, err);
}

bool transfer_commit(struct transfer *transfer, struct error *err)
{
    return commit(transfer, STATUS_OK, err);
}

bool transfer_commit_new(struct transfer *transfer, json_t **out, struct error *err)
{
    autobuf struct buf body = {0};
    return commit(transfer, STATUS_CREATED, err) &&
           http_read_whole_body(&transfer->reader, REPLY_MAX_SIZE, &body,
                                wait_interruptibly(STALL_MS), err) &&
           json_parse(buf_slice(&body), out, err);
}

void transfer_warn(void *context, const char *path)
{
    struct transfer *transfer = context;
    progress_break(&transfer->progress);
    cli_say("left out %s, which is a device, a pipe or a socket", path);
}
