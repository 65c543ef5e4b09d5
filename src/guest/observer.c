#include "guest/observer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

enum {
    QUESTIONS_MAX = 64,
    READ_SIZE = 64 * KIB,
};

/* An observer answers in the order in which it was asked. */
struct question {
    struct observer *observer;
    struct connection *connection; /* NULL once the host has left */
    struct question *next;
};

/* The connection that is being answered, or NULL. */
static struct connection *listener_of(const struct observer *observer)
{
    return observer->questions ? observer->questions->connection : NULL;
}

/* An observer that is not read from stops in its write, and the kernel queues its events. */
static void pace(struct observer *observer)
{
    const struct connection *connection = listener_of(observer);
    watch_set(&observer->link, connection && connection_stalled(connection) ? 0 : EPOLLIN);
}

static void drained(struct connection *connection)
{
    const struct question *question = connection->context;
    pace(question->observer);
}

static void host_left(struct connection *connection)
{
    struct question *question = connection->context;
    struct observer *observer = question->observer;
    question->connection = NULL;
    if (observer->streams || !observer->watching)
        observer_end(observer, "its client has left");
    else
        pace(observer);
}

static void add_question(struct observer *observer, struct connection *connection)
{
    static const struct conversation waiting = {.drained = drained, .closed = host_left};
    struct question **last = &observer->questions;
    while (*last)
        last = &(*last)->next;
    *last = must_alloc(sizeof(**last));
    **last = (struct question){observer, connection};
    observer->question_count++;
    connection->conversation = &waiting;
    connection->context = *last;
}

/* Returns its connection, or NULL. */
static struct connection *drop_question(struct observer *observer)
{
    autofree struct question *question = observer->questions;
    observer->questions = question->next;
    observer->question_count--;
    if (question->connection)
        question->connection->conversation = NULL;
    return question->connection;
}

void observer_end(struct observer *observer, const char *reason)
{
    struct error err;
    error_set(&err, ERR_NOT_FOUND, "the watch has ended: %s", reason);
    while (observer->questions) {
        struct connection *connection = drop_question(observer);
        if (connection)
            connection_answer(connection, &err);
    }
    if (observer->child.pid > 0)
        kill(observer->child.pid, SIGKILL);
    child_forget(&observer->child);
    watch_close(&observer->link);
    buf_free(&observer->inbox);
    observer->ended(observer);
}

/* False if that was the observer's last word. */
static bool pass_on(struct observer *observer, uint16_t type, struct slice frame)
{
    struct connection *connection = listener_of(observer);
    if (connection)
        buf_append(&connection->outbox, frame.data, frame.size);
    if (type == WIRE_OK && !observer->watching) {
        observer->watching = true;
        if (observer->began)
            observer->began(observer);
    }
    bool ends_answer = type == WIRE_ERROR || (type == WIRE_OK && !observer->streams);
    if (ends_answer && observer->questions && drop_question(observer))
        connection_finish(connection);
    return type != WIRE_ERROR;
}

static bool relay_frames(struct observer *observer)
{
    struct buf *inbox = &observer->inbox;
    size_t start = 0;
    for (size_t used = 1; used; start += used) {
        struct slice rest = {inbox->data + start, inbox->size - start};
        struct wire_message message;
        struct error err;
        if (!wire_parse(rest, &message, &used, &err) ||
            (used && !pass_on(observer, message.type, (struct slice){rest.data, used})))
            return false;
    }
    buf_consume(inbox, start);
    if (!inbox->size)
        buf_free(inbox);
    return true;
}

static void relay(struct watch *link, uint32_t events)
{
    (void)events;
    static uint8_t arrived[READ_SIZE];
    struct observer *observer = OWNER_OF(link, struct observer, link);
    ssize_t got = read(link->fd, arrived, sizeof(arrived));
    if (got < 0 && errno == EAGAIN)
        return;
    if (got > 0)
        buf_append(&observer->inbox, arrived, (size_t)got);
    if (got <= 0 || !relay_frames(observer)) {
        observer_end(observer, "its process in the sandbox was killed");
        return;
    }
    if (listener_of(observer))
        connection_flush(listener_of(observer));
    pace(observer);
}

/* The end of its link follows, after what it had still to say. */
static void reaped(struct child *child, int wait_status)
{
    (void)wait_status;
    child->pid = 0;
}

static _Noreturn void observe(int fd, const struct wire_message *request, observer_job *job)
{
    struct worker worker = {.fd = fd};
    struct error err = {0};
    if (worker_become(&worker, request, &err))
        job(&worker, request, &err);
    worker_answer(&worker, &err);
    _exit(EXIT_SUCCESS);
}

static bool spawn(struct observer *observer, const struct wire_message *request, observer_job *job,
                  struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail(err, ERR_LIMIT, "the sandbox is out of descriptors or memory");
    observer->link.fd = ends[0];
    autoclose int theirs = ends[1];
    if (!worker_fork(theirs, &observer->child.pid, err))
        return false;
    if (observer->child.pid == 0)
        observe(theirs, request, job);
    return true;
}

void observer_start(struct observer *observer, struct connection *connection,
                    const struct wire_message *request, observer_job *job)
{
    struct error err;
    observer->link = (struct watch){.fd = -1, .ready = relay};
    observer->child.ended = reaped;
    if (!spawn(observer, request, job, &err)) {
        connection_answer(connection, &err);
        observer_end(observer, err.text);
        return;
    }
    child_await(&observer->child);
    add_question(observer, connection);
    pace(observer);
}

void observer_ask(struct observer *observer, struct connection *connection,
                  const struct wire_message *request)
{
    autobuf struct buf frame = {0};
    wire_begin(&frame, request->type);
    buf_append(&frame, request->fields.data, request->fields.size);
    wire_end(&frame, 0);
    /* A Unix socket takes a small message whole or not at all. */
    if (observer->question_count < QUESTIONS_MAX &&
        send(observer->link.fd, frame.data, frame.size, MSG_NOSIGNAL) == (ssize_t)frame.size) {
        add_question(observer, connection);
        return;
    }
    struct error err;
    error_set(&err, ERR_LIMIT, "the watch has not answered earlier requests yet");
    connection_answer(connection, &err);
}
