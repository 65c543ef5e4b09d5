/* The life of a connection's thread and sockets, and cutting those that lose their permission. */
#include "gateway/gateway.h"
#include "gateway/state.h"
#include "gateway/thread.h"

#include <fcntl.h>
#include <time.h>

enum {
    CUT_TIMEOUT_S = 10
};

struct job {
    struct connection connection;
    void (*serve)(struct connection *);
};

struct config *gateway_config(struct gateway *gateway)
{
    HOLD(&gateway->lock);
    return config_hold(gateway->config);
}

void reset_on_close(int socket)
{
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
}

void connection_set_origin(struct connection *connection, int origin)
{
    fd_drop(&connection->origin);
    connection->origin = origin;
    connection->dialled = origin < 0 ? (struct route){0} : connection->allowed;
}

static bool enlist(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    HOLD(&gateway->lock);
    connection->next = gateway->connections;
    connection->link = &gateway->connections;
    if (connection->next)
        connection->next->link = &connection->next;
    gateway->connections = connection;
    return ++gateway->connection_count <= GATEWAY_MAX_FLOWS;
}

static void tally(struct gateway_counts *counts, const struct connection *connection)
{
    counts->total += connection->outbound;
    counts->denied += connection->outbound && connection->denied;
    counts->bytes_forwarded += connection->flow.forwarded;
}

struct gateway_counts connections_count(struct gateway *gateway)
{
    HOLD(&gateway->lock);
    struct gateway_counts counts = gateway->ended;
    for (const struct connection *each = gateway->connections; each; each = each->next)
        tally(&counts, each);
    counts.active = counts.total - gateway->ended.total;
    return counts;
}

static void delist(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    HOLD(&gateway->lock);
    *connection->link = connection->next;
    if (connection->next)
        connection->next->link = connection->link;
    gateway->connection_count--;
    tally(&gateway->ended, connection);
    if (connection->cut && !--gateway->cut_count)
        pthread_cond_broadcast(&gateway->connection_ended);
}

/* Closing is slow, so it is done outside the lock. One that was cut has no sockets left. */
static void finish(struct job *job)
{
    delist(&job->connection);
    fd_drop(&job->connection.flow.guest);
    fd_drop(&job->connection.flow.cancel_fd);
    fd_drop(&job->connection.origin);
    free(job);
}

static void run_job(void *argument)
{
    struct job *job = argument;
    job->serve(&job->connection);
    finish(job);
}

void connection_start(struct gateway *gateway, int guest, void (*serve)(struct connection *))
{
    struct job *job = must_alloc(sizeof(*job));
    *job = (struct job){
        {.flow = {.guest = guest, .cancel_fd = -1}, .gateway = gateway, .origin = -1}, serve};
    job->connection.outbound = serve == passage_serve;
    struct error err;
    if ((enlist(&job->connection) ||
         fail(&err, ERR_LIMIT, "the sandbox already has %d connections", GATEWAY_MAX_FLOWS)) &&
        event_open(&job->connection.flow.cancel_fd, &err) && thread_start(run_job, job, &err))
        return;
    decisions_write(gateway->log, &(struct decision){.protocol = PROTOCOL_TCP, .reason = err.text});
    job->connection.denied = true;
    reset_on_close(guest);
    finish(job);
}

static bool keeps_route(const struct config *before, const struct config *after,
                        const struct connection *connection, const struct route *route)
{
    const struct target *target = &route->target;
    if (!route->set)
        return true;
    if (!policy_keeps(&before->policy, &after->policy, target) ||
        !bounds_keep(&before->bounds, &after->bounds, target))
        return false;
    if (config_judge(after, target).by_name == route->by_name)
        return true;
    /* Allowed on other grounds now, which must cover the address that it really reached. */
    return route->by_name && connection->dialled.set && connection->has_peer &&
           address_equal(&connection->peer, &target->address);
}

static bool keeps(const struct config *before, const struct config *after,
                  const struct connection *connection)
{
    const struct route *dialled = &connection->dialled;
    /* It only repeats its refusal, so the client had better try afresh. */
    if (connection->flow.refused)
        return !config_judge(after, &connection->allowed.target).allowed;
    if (!keeps_route(before, after, connection, &connection->allowed) ||
        !keeps_route(before, after, connection, dialled))
        return false;
    const struct address *peer = connection->has_peer ? &connection->peer : NULL;
    if (dialled->set && peer && bounds_withdraw(&before->bounds, &after->bounds, peer))
        return false;
    return !dialled->set || !dialled->by_name ||
           bounds_judge_resolved(&after->bounds, &after->policy, &dialled->target, peer).allowed;
}

/* The descriptor stays taken, but whatever its thread does next can no longer reach the socket. */
static void sever(const struct gateway *gateway, int socket)
{
    if (socket < 0)
        return;
    reset_on_close(socket);
    if (dup3(gateway->dead_fd, socket, O_CLOEXEC) < 0)
        abort();
}

static void cut(struct connection *connection, const char *reason)
{
    struct gateway *gateway = connection->gateway;
    if (!connection->flow.refused)
        connection_log(connection, &connection->allowed.target, false, reason);
    sever(gateway, connection->origin);
    sever(gateway, connection->flow.guest);
    event_raise(connection->flow.cancel_fd);
    connection->cut = true;
    gateway->cut_count++;
}

bool connections_reconfigure(struct gateway *gateway, struct config *config, struct error *err)
{
    HOLD(&gateway->lock);
    autoconfig struct config *before = gateway->config;
    gateway->config = config;
    bool same_bounds = before->bounds.json == config->bounds.json ||
                       json_equal(before->bounds.json, config->bounds.json);
    for (struct connection *each = gateway->connections; each; each = each->next)
        if (!each->cut && !keeps(before, config, each))
            cut(each, same_bounds
                          ? "cut by a change of policy"
                          : "cut by a change of the organisation's egress ceiling or ranges");

    /* A socket lasts until the call that is using it returns. */
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += CUT_TIMEOUT_S;
    while (gateway->cut_count)
        if (pthread_cond_clockwait(&gateway->connection_ended, &gateway->lock, CLOCK_MONOTONIC,
                                   &deadline))
            return fail(err, ERR_TIMEOUT, "%zu connections did not end in time",
                        gateway->cut_count);
    return true;
}
