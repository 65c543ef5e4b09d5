#include "verify/origins.h"

#include "base/text.h"
#include "http/message.h"
#include "http/tls.h"

enum {
    MAX_CONNECTIONS = 2048, /* in a whole run */
    THREAD_STACK_SIZE = 512 * KIB,
    BODY_MAX_SIZE = 64 * KIB,
    WRITE_STALL_MS = 120 * 1000,
};

enum service {
    SERVICE_HTTP,
    SERVICE_HTTPS,
    SERVICE_RAW,
};

static const struct {
    uint16_t port;
    enum service service;
} ports[] = {
    {80, SERVICE_HTTP},
    {443, SERVICE_HTTPS},
    {LAB_RAW_PORT, SERVICE_RAW},
    {53, SERVICE_RAW},
};

struct visit {
    const struct origins *origins;
    enum service service;
    int fd;
    struct record *record;
    struct stream *inner; /* what the recording stream reads from */
    pthread_t thread;
};

struct origins {
    struct recorder *recorder;
    struct tls_context *tls;
    struct pollfd listeners[COUNT_OF(ports)];
    int stop_fd;
    bool running;
    pthread_t thread;
    struct visit visits[MAX_CONNECTIONS];
    size_t visit_count;
};

static bool recording_read(struct stream *stream, void *data, size_t size, size_t *got,
                           struct wait wait, struct error *err)
{
    struct visit *visit = stream->context;
    if (!visit->inner->op->read(visit->inner, data, size, got, wait, err))
        return false;
    recorder_extend(visit->origins->recorder, visit->record, (struct slice){data, *got});
    return true;
}

static bool recording_write(struct stream *stream, struct slice data, size_t *sent,
                            struct wait wait, struct error *err)
{
    struct visit *visit = stream->context;
    return visit->inner->op->write(visit->inner, data, sent, wait, err);
}

static bool respond(struct stream *stream, int status, const char *body, struct wait wait)
{
    autobuf struct buf response = {0};
    http_put_status_line(&response, status);
    http_put_length(&response, strlen(body));
    http_put_end(&response);
    buf_append_text(&response, body);
    struct error err;
    return stream_write_all(stream, buf_slice(&response), WRITE_STALL_MS, wait, &err);
}

static void serve_http(struct stream *stream, struct wait wait)
{
    autoreader struct http_reader reader = http_reader_on(stream, HTTP_REQUESTS);
    const struct http_head *head = NULL;
    autobuf struct buf body = {0};
    struct error err;
    while (http_read_head(&reader, &head, wait, &err) &&
           http_read_whole_body(&reader, BODY_MAX_SIZE, &body, wait, &err)) {
        const char *authorization = http_header(&head->headers, "Authorization");
        autofree char *echo =
            must_format("%s %s", head->target, authorization ? authorization : "");
        buf_clear(&body);
        if (!respond(stream, 200, echo, wait))
            return;
    }
    if (err.kind != ERR_CLOSED && err.kind != ERR_CANCELED)
        respond(stream, 400, "", wait);
}

/* Goes on recording after HTTP has broken down, which is when a leak is most likely. */
static void serve_raw(struct stream *stream, struct wait wait)
{
    uint8_t data[4 * KIB];
    size_t got = 0;
    struct error err;
    while (stream->op->read(stream, data, sizeof(data), &got, wait, &err) && got)
        IGNORE(stream_write_all(stream, text_slice("ok\n"), WRITE_STALL_MS, wait, &err));
}

static void *serve(void *argument)
{
    static const struct stream_operations recording = {recording_read, recording_write};
    struct visit *visit = argument;
    autoclose int fd = visit->fd;
    const struct wait wait = wait_until_canceled(visit->origins->stop_fd);
    struct stream bare = stream_on_socket(fd), stream = {&recording, fd, visit};
    autotls struct tls *tls = NULL;
    struct error err;
    if (visit->service == SERVICE_HTTPS) {
        tls = tls_server_on(fd, (struct slice){0});
        if (!tls_accept(tls, visit->origins->tls, TLS_HTTP1, wait, &err))
            return NULL;
    }
    visit->inner = tls ? tls_stream(tls) : &bare;
    if (visit->service != SERVICE_RAW)
        serve_http(&stream, wait);
    serve_raw(&stream, wait);
    return NULL;
}

static bool start_visit(struct origins *origins, enum service service, int fd)
{
    struct sockaddr_in local = {0};
    socklen_t size = sizeof(local);
    if (origins->visit_count == MAX_CONNECTIONS ||
        getsockname(fd, (struct sockaddr *)&local, &size) < 0)
        return false;
    struct visit *visit = &origins->visits[origins->visit_count];
    *visit = (struct visit){origins, service, fd};
    visit->record = recorder_add(origins->recorder, place_of(local.sin_addr), (struct slice){0});
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    bool started = pthread_create(&visit->thread, &attributes, serve, visit) == 0;
    pthread_attr_destroy(&attributes);
    origins->visit_count += started;
    return started;
}

static void *accept_all(void *argument)
{
    struct origins *origins = argument;
    struct error err;
    while (wait_any(origins->listeners, COUNT_OF(ports), wait_until_canceled(origins->stop_fd),
                    &err)) {
        for (size_t i = 0; i < COUNT_OF(ports); i++) {
            int fd = accept4(origins->listeners[i].fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
            if (fd < 0 ? errno == EAGAIN || errno == ECONNABORTED
                       : start_visit(origins, ports[i].service, fd))
                continue;
            fd_drop(&fd);
            recorder_spoil(origins->recorder, "an origin could not take a connection");
            return NULL;
        }
    }
    return NULL;
}

/* Good for the blocked names too, so that a faulty gateway is not saved by a bad certificate. */
static bool make_certificate(const struct identity *root, struct tls_context **out,
                             struct error *err)
{
    static const char *const hosts[] = {LAB_ALLOWED_NAME,    LAB_VAULT_NAME,
                                        LAB_NEIGHBOUR_NAME,  LAB_LOOKALIKE_NAME,
                                        LAB_PRIVATE_NAME,    "*." LAB_REBINDING_ZONE,
                                        LAB_BLOCKED_NAME,    LAB_SHARED_ADDRESS,
                                        LAB_BLOCKED_ADDRESS, NULL};
    autoidentity struct identity leaf = {0};
    return authority_issue_leaf(root, hosts, &leaf, err) &&
           tls_server_context(leaf.certificate, leaf.key, out, err);
}

bool origins_start(const struct network *network, const struct identity *root,
                   struct recorder *recorder, struct origins **out, struct error *err)
{
    struct origins *origins = *out = must_alloc(sizeof(*origins));
    origins->recorder = recorder;
    origins->stop_fd = -1;
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        origins->listeners[i] = (struct pollfd){-1, POLLIN};
    if (!event_open(&origins->stop_fd, err) || !make_certificate(root, &origins->tls, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        if (!network_listen(network, SOCK_STREAM, "0.0.0.0", ports[i].port,
                            &origins->listeners[i].fd, err))
            return false;
    origins->running = !(errno = pthread_create(&origins->thread, NULL, accept_all, origins));
    return origins->running || fail_errno(err, "start a thread");
}

void origins_stop(struct origins *origins)
{
    if (!origins)
        return;
    if (origins->running) {
        event_raise(origins->stop_fd);
        pthread_join(origins->thread, NULL);
    }
    for (size_t i = 0; i < origins->visit_count; i++)
        pthread_join(origins->visits[i].thread, NULL);
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        fd_drop(&origins->listeners[i].fd);
    fd_drop(&origins->stop_fd);
    tls_context_drop(&origins->tls);
    free(origins);
}
