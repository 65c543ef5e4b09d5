#include "guest/connection.h"

#include <fcntl.h>
#include <sys/socket.h>

enum {
    CONNECTIONS_MAX = 2048,
    /* Beyond the limit, this many can be told why they are refused. */
    REFUSALS_MAX = 256,
    /* Past this, a host that does not read is not read from either. */
    OUTBOX_PAUSE_SIZE = 128 * KIB,
    READ_SIZE = 64 * KIB,
    ACCEPT_RETRY_MS = 100,
};

static struct connection *connections;
static size_t connection_count;
static message_handler *request_handler;

static void update_watch(struct connection *connection)
{
    size_t waiting = connection->outbox.size;
    uint32_t events = (waiting < OUTBOX_PAUSE_SIZE ? EPOLLIN : 0) | (waiting ? EPOLLOUT : 0);
    watch_set(&connection->watch, connection->lent ? EPOLLRDHUP : events);
}

/* Makes the socket report a hang-up, so that the loop frees the connection. */
static void abandon(struct connection *connection)
{
    shutdown(connection->watch.fd, SHUT_RDWR);
    connection->finished = true;
    watch_set(&connection->watch, EPOLLIN);
}

bool connection_flush(struct connection *connection)
{
    struct buf *outbox = &connection->outbox;
    if (!outbox->size)
        return true;
    /* The last bytes wait for the shutdown below, to share its packet. */
    int flags = MSG_NOSIGNAL | (connection->finished ? MSG_MORE : 0);
    ssize_t sent = send(connection->watch.fd, outbox->data, outbox->size, flags);
    if (sent < 0 && errno != EAGAIN) {
        buf_free(outbox);
        abandon(connection);
        return false;
    }
    buf_consume(outbox, sent < 0 ? 0 : (size_t)sent);
    if (!outbox->size) {
        buf_free(outbox);
        /* A close with unread input would be a reset, which discards what is still unsent. */
        if (connection->finished)
            shutdown(connection->watch.fd, SHUT_WR);
    }
    update_watch(connection);
    return !outbox->size;
}

bool connection_stalled(const struct connection *connection)
{
    return (connection->watch.events & EPOLLOUT) != 0;
}

void connection_finish(struct connection *connection)
{
    connection->finished = true;
    if (connection->outbox.size)
        connection_flush(connection);
    else
        shutdown(connection->watch.fd, SHUT_WR);
}

void connection_lend(struct connection *connection)
{
    connection->lent = true;
    update_watch(connection);
}

void connection_take_back(struct connection *connection)
{
    connection->lent = false;
    connection->conversation = NULL;
    fcntl(connection->watch.fd, F_SETFL, O_NONBLOCK);
    connection_finish(connection);
    update_watch(connection);
}

size_t connection_begin_ok(struct connection *connection)
{
    size_t start = wire_begin(&connection->outbox, WIRE_OK);
    wire_put_number(&connection->outbox, TAG_VERSION, AGENT_VERSION);
    return start;
}

void connection_answer(struct connection *connection, const struct error *problem)
{
    size_t start = connection->outbox.size;
    if (problem)
        wire_put_error(&connection->outbox, problem);
    else
        wire_begin(&connection->outbox, WIRE_OK);
    wire_put_number(&connection->outbox, TAG_VERSION, AGENT_VERSION);
    wire_end(&connection->outbox, start);
    connection_finish(connection);
}

static void connection_free(struct connection *connection)
{
    struct connection **link = &connections;
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    connection_count--;
    if (connection->conversation && connection->conversation->closed)
        connection->conversation->closed(connection);
    watch_close(&connection->watch);
    buf_free(&connection->inbox);
    buf_free(&connection->outbox);
    free(connection);
}

/* Without this, the kernel would go on offering the unsent bytes to a peer that is gone. */
static void reset(struct connection *connection)
{
    const struct linger at_once = {.l_onoff = 1};
    setsockopt(connection->watch.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    connection_free(connection);
}

void connection_drop(struct connection *connection, bool broken)
{
    if (broken)
        reset(connection);
    else
        connection_free(connection);
}

void connections_drop_others(const struct connection *kept)
{
    for (struct connection *each = connections, *next = NULL; each; each = next) {
        next = each->next;
        if (each != kept)
            reset(each);
    }
}

static void deliver(struct connection *connection, const struct wire_message *message)
{
    if (!connection->requested) {
        connection->requested = true;
        request_handler(connection, message);
    } else if (connection->conversation && connection->conversation->received) {
        connection->conversation->received(connection, message);
    }
}

/* False once the connection is of no more use. */
static bool receive(struct connection *connection)
{
    static uint8_t arrived[READ_SIZE];
    ssize_t got = read(connection->watch.fd, arrived, sizeof(arrived));
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    struct buf *inbox = &connection->inbox;
    buf_append(inbox, arrived, (size_t)got);

    size_t start = 0;
    for (size_t used = 1; used && !connection->finished && !connection->lent; start += used) {
        struct wire_message message;
        struct error err;
        if (!wire_parse((struct slice){inbox->data + start, inbox->size - start}, &message, &used,
                        &err))
            return false;
        if (used)
            deliver(connection, &message);
    }
    buf_consume(inbox, start);
    if (!inbox->size || connection->finished)
        buf_free(inbox);
    return true;
}

static void serve(struct watch *watch, uint32_t events)
{
    struct connection *connection = OWNER_OF(watch, struct connection, watch);
    if (connection->conversation && connection->conversation->ready) {
        connection->conversation->ready(connection, events);
        return;
    }
    if (connection->lent || ((events & ~(uint32_t)EPOLLOUT) && !receive(connection))) {
        if (connection->finished && !connection->outbox.size)
            connection_free(connection);
        else
            reset(connection);
        return;
    }
    const struct conversation *conversation = connection->conversation;
    if ((events & EPOLLOUT) && connection_flush(connection) && conversation &&
        conversation->drained)
        conversation->drained(connection);
    update_watch(connection);
}

static void admit(struct watch *watch, uint32_t events);
static struct watch listening = {.fd = -1, .ready = admit};

static void listen_again(struct timer *timer)
{
    (void)timer;
    watch_set(&listening, EPOLLIN);
}

static void admit(struct watch *watch, uint32_t events)
{
    (void)events;
    autoclose int fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        static struct timer retry = {.expired = listen_again};
        watch_set(watch, 0);
        timer_start(&retry, ACCEPT_RETRY_MS);
    }
    if (fd < 0 || connection_count >= CONNECTIONS_MAX + REFUSALS_MAX)
        return;

    struct connection *connection = must_alloc(sizeof(*connection));
    connection->watch = (struct watch){.fd = fd_move(&fd), .ready = serve};
    connection->next = connections;
    connections = connection;
    if (++connection_count > CONNECTIONS_MAX) {
        struct error err;
        error_set(&err, ERR_LIMIT, "the guest is serving %d requests already", CONNECTIONS_MAX);
        connection_answer(connection, &err);
    }
    /* The request is usually there already. */
    serve(&connection->watch, EPOLLIN);
}

void connections_start(int listener, message_handler *handle_request)
{
    request_handler = handle_request;
    listening.fd = listener;
    watch_set(&listening, EPOLLIN);
}
