#include "guest/lookout.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

enum {
    QUESTIONS_MAX = 64,
    READ_SIZE = 64 * KIB,
};

/* A lookout answers in the order in which it was asked. */
struct question {
    struct lookout *lookout;
    struct connection *connection; /* NULL once the host has left */
    struct question *next;
};

/* The connection that is being answered, or NULL. */
static struct connection *listener_of(const struct lookout *lookout)
{
    return lookout->questions ? lookout->questions->connection : NULL;
}

/* A lookout that is not read from stops in its write, and the kernel queues its events. */
static void pace(struct lookout *lookout)
{
    const struct connection *connection = listener_of(lookout);
    watch_set(&lookout->link, connection && connection_stalled(connection) ? 0 : EPOLLIN);
}

static void drained(struct connection *connection)
{
    const struct question *question = connection->context;
    pace(question->lookout);
}

static void host_left(struct connection *connection)
{
    struct question *question = connection->context;
    struct lookout *lookout = question->lookout;
    question->connection = NULL;
    if (lookout->streams || !lookout->watching)
        lookout_end(lookout, "its client has left");
    else
        pace(lookout);
}

static void add_question(struct lookout *lookout, struct connection *connection)
{
    static const struct conversation waiting = {.drained = drained, .closed = host_left};
    struct question **last = &lookout->questions;
    while (*last)
        last = &(*last)->next;
    *last = must_alloc(sizeof(**last));
    **last = (struct question){lookout, connection};
    lookout->question_count++;
    connection->conversation = &waiting;
    connection->context = *last;
}

/* Returns its connection, or NULL. */
static struct connection *drop_question(struct lookout *lookout)
{
    autofree struct question *question = lookout->questions;
    lookout->questions = question->next;
    lookout->question_count--;
    if (question->connection)
        question->connection->conversation = NULL;
    return question->connection;
}

void lookout_end(struct lookout *lookout, const char *reason)
{
    struct error err;
    error_set(&err, ERR_NOT_FOUND, "the watch has ended: %s", reason);
    while (lookout->questions) {
        struct connection *connection = drop_question(lookout);
        if (connection)
            connection_answer(connection, &err);
    }
    if (lookout->child.pid > 0)
        kill(lookout->child.pid, SIGKILL);
    child_forget(&lookout->child);
    watch_close(&lookout->link);
    buf_free(&lookout->inbox);
    lookout->ended(lookout);
}

/* False if that was the lookout's last word. */
static bool pass_on(struct lookout *lookout, uint16_t type, struct slice frame)
{
    struct connection *connection = listener_of(lookout);
    if (connection)
        buf_append(&connection->outbox, frame.data, frame.size);
    if (type == WIRE_OK && !lookout->watching) {
        lookout->watching = true;
        if (lookout->began)
            lookout->began(lookout);
    }
    bool ends_answer = type == WIRE_ERROR || (type == WIRE_OK && !lookout->streams);
    if (ends_answer && lookout->questions && drop_question(lookout))
        connection_finish(connection);
    return type != WIRE_ERROR;
}

static bool relay_frames(struct lookout *lookout)
{
    struct buf *inbox = &lookout->inbox;
    size_t start = 0;
    for (size_t used = 1; used; start += used) {
        struct slice rest = {inbox->data + start, inbox->size - start};
        struct wire_message message;
        struct error err;
        if (!wire_parse(rest, &message, &used, &err) ||
            (used && !pass_on(lookout, message.type, (struct slice){rest.data, used})))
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
    struct lookout *lookout = OWNER_OF(link, struct lookout, link);
    ssize_t got = read(link->fd, arrived, sizeof(arrived));
    if (got < 0 && errno == EAGAIN)
        return;
    if (got > 0)
        buf_append(&lookout->inbox, arrived, (size_t)got);
    if (got <= 0 || !relay_frames(lookout)) {
        lookout_end(lookout, "its process in the sandbox was killed");
        return;
    }
    if (listener_of(lookout))
        connection_flush(listener_of(lookout));
    pace(lookout);
}

/* The end of its link follows, after what it had still to say. */
static void reaped(struct child *child, int wait_status)
{
    (void)wait_status;
    child->pid = 0;
}

/* A mere fork would keep its copy of the agent's output buffers, outside the workload's limit. */
static _Noreturn void become_lookout(int link)
{
    if (dup2(link, STDIN_FILENO) == STDIN_FILENO)
        execl("/proc/self/exe", LOOKOUT_PROGRAM, (char *)NULL);
    struct error err;
    error_set_errno(&err, "cannot start a watch from /proc/self/exe");
    worker_answer(&(struct worker){.fd = link}, &err);
    _exit(EXIT_FAILURE);
}

static bool spawn(struct lookout *lookout, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail(err, ERR_LIMIT, "the sandbox is out of descriptors or memory");
    lookout->link.fd = ends[0];
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUFFORCE, &(int){WIRE_MAX_FRAME}, sizeof(int));
    autoclose int theirs = ends[1];
    if (!worker_fork(theirs, &lookout->child.pid, err))
        return false;
    if (lookout->child.pid == 0)
        become_lookout(theirs);
    return true;
}

/* The link's buffer has room for a first request of any size, or for all the small ones after it.
 */
static bool ask(struct lookout *lookout, struct connection *connection,
                const struct wire_message *request, struct error *err)
{
    autobuf struct buf frame = {0};
    wire_begin(&frame, request->type);
    buf_append(&frame, request->fields.data, request->fields.size);
    wire_end(&frame, 0);
    if (lookout->question_count == QUESTIONS_MAX ||
        send(lookout->link.fd, frame.data, frame.size, MSG_NOSIGNAL) != (ssize_t)frame.size)
        return fail(err, ERR_LIMIT, "the watch cannot take another request now");
    add_question(lookout, connection);
    return true;
}

void lookout_start(struct lookout *lookout, struct connection *connection,
                   const struct wire_message *request)
{
    struct error err;
    lookout->link = (struct watch){.fd = -1, .ready = relay};
    lookout->child.ended = reaped;
    if (!spawn(lookout, &err) || !ask(lookout, connection, request, &err)) {
        connection_answer(connection, &err);
        lookout_end(lookout, err.text);
        return;
    }
    child_await(&lookout->child);
    pace(lookout);
}

void lookout_ask(struct lookout *lookout, struct connection *connection,
                 const struct wire_message *request)
{
    struct error err;
    if (!ask(lookout, connection, request, &err))
        connection_answer(connection, &err);
}
