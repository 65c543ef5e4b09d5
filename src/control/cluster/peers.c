#include "control/cluster/peers.h"

#include "base/clock.h"
#include "control/internal.h"

#include <netdb.h>
#include <netinet/tcp.h>

/* No worker has this name, so a replica's certificate passes for none. */
#define REPLICA_NAME "replica"

enum {
    RENEW_AFTER_MS = AUTHORITY_RENEW_AFTER_DAYS * 24 * HOUR_MS,
    CONNECT_MS = 5 * 1000,
    /* Beyond the patience that the worker was given, for its answer to arrive. */
    ANSWER_GRACE_MS = 5 * 1000,
    KEPT_PER_WORKER = 16,
    KEPT_MAX = 512,
    KEPT_MS = PEER_IDLE_MS / 2,
};

struct peers {
    struct control *control;
    struct peer_server *server;

    pthread_mutex_t lock;
    struct tls_context *context;
    int64_t issued_at;
    struct peer_call *kept; /* for the next request; the newest first */
};

bool peers_context(struct peers *peers, struct tls_context **out, struct error *err)
{
    const struct node *node = peers->control->node;
    const struct identity *root = &peers->control->cluster->keys->peer_root;
    int64_t now = clock_wall_ms();
    HOLD(&peers->lock);
    if (!peers->context || llabs(now - peers->issued_at) >= RENEW_AFTER_MS) {
        autoidentity struct identity own = {0};
        struct tls_context *renewed = NULL;
        if (!authority_issue_member(root, node ? node->info.id : REPLICA_NAME, &own, err) ||
            !tls_mutual_context(own.certificate, own.key, root->certificate, &renewed, err))
            return false;
        tls_context_drop(&peers->context);
        peers->context = renewed;
        peers->issued_at = now;
    }
    *out = tls_context_share(peers->context);
    return true;
}

static void call_free(struct peer_call *call)
{
    peer_channel_free(&call->channel);
    fd_drop(&call->channel.fd);
    free(call);
}

/* Closes those that are too old or too many, now that one more is kept for this worker. */
static void trim_kept(struct peers *peers, const char *worker_id)
{
    int64_t now = clock_steady_ms();
    size_t count = 0, of_worker = 0;
    for (struct peer_call **link = &peers->kept; *link;) {
        struct peer_call *call = *link;
        if (now - call->idle_since < KEPT_MS && count < KEPT_MAX &&
            (!text_equal(call->worker_id, worker_id) || ++of_worker <= KEPT_PER_WORKER)) {
            count++;
            link = &call->next;
        } else {
            *link = call->next;
            call_free(call);
        }
    }
}

void peer_call_end(struct peer_call **call)
{
    struct peer_call *ended = pointer_move((void *)call);
    if (!ended)
        return;
    if (!ended->reusable) {
        call_free(ended);
        return;
    }
    struct peers *peers = ended->peers;
    char worker_id[ID_SIZE];
    text_copy(worker_id, ID_SIZE, ended->worker_id);
    ended->reusable = false;
    ended->idle_since = clock_steady_ms();
    HOLD(&peers->lock);
    ended->next = peers->kept;
    peers->kept = ended;
    trim_kept(peers, worker_id);
}

static struct peer_call *take_kept(struct peers *peers, const char *worker_id)
{
    HOLD(&peers->lock);
    trim_kept(peers, worker_id);
    struct peer_call **link = &peers->kept;
    while (*link && !text_equal((*link)->worker_id, worker_id))
        link = &(*link)->next;
    struct peer_call *call = *link;
    if (call)
        *link = call->next;
    return call;
}

static bool connect_to(const struct addrinfo *address, int *out, struct wait wait,
                       struct error *err)
{
    autoclose int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return fail_errno(err, "connect");
    if (!wait_fd(fd, POLLOUT, wait_within(wait, CONNECT_MS), err))
        return fail_wrap(err, "connect");
    int problem = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &(socklen_t){sizeof(problem)});
    errno = problem;
    if (problem)
        return fail_errno(err, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *out = fd_move(&fd);
    return true;
}

static bool connect_by_name(const char *address, int *out, struct wait wait, struct error *err)
{
    const char *colon = strrchr(address, ':');
    if (!colon)
        return fail(err, ERR_INVALID, "its address has no port");
    size_t brackets = address[0] == '[' && colon[-1] == ']';
    autofree char *host =
        must_strndup(address + brackets, (size_t)(colon - address) - 2 * brackets);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    int problem = getaddrinfo(host, colon + 1, &hints, &found);
    if (problem)
        return fail(err, ERR_NOT_FOUND, "%s", gai_strerror(problem));
    const struct addrinfo *next = found;
    while (next && !connect_to(next, out, wait, err))
        next = next->ai_next;
    freeaddrinfo(found);
    return *out >= 0;
}

static bool load_worker(struct store *store, const char *id, struct worker_record *out,
                        struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(store, ACCESS_READ, &tx, err) && store_get_worker(&tx, id, out, err);
}

static bool open_call(struct peers *peers, const char *worker_id, struct peer_call **out,
                      struct wait wait, struct error *err)
{
    autoworker struct worker_record worker = {0};
    autotlscontext struct tls_context *context = NULL;
    if (!load_worker(peers->control->store, worker_id, &worker, err) ||
        !peers_context(peers, &context, err))
        return false;
    if (worker.state == WORKER_LOST)
        return fail(err, ERR_UNAVAILABLE, "its lease has ended");
    struct peer_call *call = *out = must_alloc(sizeof(*call));
    *call = (struct peer_call){.channel.fd = -1, .peers = peers};
    text_copy(call->worker_id, ID_SIZE, worker_id);
    return connect_by_name(worker.address, &call->channel.fd, wait, err) &&
           tls_connect(call->channel.fd, context, worker_id, TLS_UNNAMED, &call->channel.tls,
                       wait_within(wait, PEER_HANDSHAKE_MS), err);
}

static bool blame_worker(const char *worker_id, struct error *err)
{
    if (err->kind == ERR_CANCELED)
        return false;
    err->kind = ERR_UNAVAILABLE;
    err->sys = 0;
    return fail_wrap(err, "reach the worker %s", worker_id);
}

static bool ask(struct peer_call *call, const struct peer_request *request,
                struct wire_message *answer, struct wait wait, struct error *err)
{
    struct peer_request sent = *request;
    sent.patience_ms = MIN_OF(MAX_OF(wait.deadline_ms - clock_steady_ms(), 0), sent.patience_ms);
    peer_put_request(&call->channel.outbox, &sent);
    wait = wait_anew(wait, sent.patience_ms + ANSWER_GRACE_MS);
    return peer_flush(&call->channel, wait, err) &&
           peer_receive_frame(&call->channel, answer, wait, err);
}

bool peer_call_begin(struct peers *peers, const char *worker_id, const struct peer_request *request,
                     struct peer_call **out, struct wire_message *answer, struct wait wait,
                     struct error *err)
{
    /* The worker may have restarted since one was kept. No request does harm if it comes twice. */
    while ((*out = take_kept(peers, worker_id))) {
        if (ask(*out, request, answer, wait, err))
            return true;
        peer_call_end(out);
        if (err->kind == ERR_CANCELED || err->kind == ERR_TIMEOUT)
            return blame_worker(worker_id, err);
    }
    /* The deadline is for the worker's part, and may be now. */
    return (open_call(peers, worker_id, out, wait_anew(wait, PEER_SILENCE_MS), err) &&
            ask(*out, request, answer, wait, err)) ||
           blame_worker(worker_id, err);
}

bool peer_call_receive(struct peer_call *call, struct wire_message *answer, struct wait wait,
                       struct error *err)
{
    wait = wait_anew(wait, ANSWER_GRACE_MS);
    return peer_receive_frame(&call->channel, answer, wait, err) ||
           blame_worker(call->worker_id, err);
}

bool peers_start(struct control *control, struct peers **out, struct error *err)
{
    if (!control->cluster)
        return true;
    struct peers *peers = must_alloc(sizeof(*peers));
    *peers = (struct peers){.control = control, .lock = PTHREAD_MUTEX_INITIALIZER};
    autotlscontext struct tls_context *first = NULL;
    if (!peers_context(peers, &first, err) ||
        (control->node && !peer_server_start(control, peers, &peers->server, err))) {
        peers_stop(peers);
        return false;
    }
    *out = peers;
    return true;
}

void peers_stop(struct peers *peers)
{
    if (!peers)
        return;
    peer_server_stop(peers->server);
    while (peers->kept) {
        struct peer_call *call = peers->kept;
        peers->kept = call->next;
        call_free(call);
    }
    tls_context_drop(&peers->context);
    free(peers);
}
