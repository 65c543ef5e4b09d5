/* A guest_link to another member's guest: one end of a socket pair, and a thread for the other. */
#include "control/cluster/peer_relay.h"
#include "control/cluster/peers.h"
#include "control/internal.h"
#include "wire/tunnel.h"

#include <sys/socket.h>

enum {
    CLOSE_MS = 2 * 1000,
    /* For a port to take the last bytes of a connection that both ends have finished. */
    LINGER_MS = 60 * 1000,
    LINGER_STEP_MS = 250,
};

struct peer_link {
    struct node node; /* first: a guest_link leads here, and only to hang up */
    const struct control *control;
    struct peer_call *call;
    struct peer_relay relay;
    int user_fd;
    int hung_up; /* an event */
    atomic_bool lost;
    pthread_t thread;
};

static bool both_finished(const struct peer_link *link)
{
    struct error not_yet;
    return link->relay.sink_ended && wait_fd(link->relay.fd, POLLRDHUP, wait_for(0), &not_yet);
}

/* Sends what was written just before the hang-up. False if the channel failed. */
static bool send_last_words(struct peer_link *link, struct error *err)
{
    int64_t left_ms = both_finished(link) ? LINGER_MS : 0;
    while (!peer_relay_run(&link->relay, wait_for(MIN_OF(left_ms, LINGER_STEP_MS)), err)) {
        left_ms -= LINGER_STEP_MS;
        if (!peer_would_wait(err) || left_ms <= 0 || link->control->stopping)
            return peer_would_wait(err);
    }
    return true;
}

static void *carry(void *argument)
{
    struct peer_link *link = argument;
    struct peer_relay *relay = &link->relay;
    const struct wait until_hung_up = wait_until_canceled(link->hung_up);
    struct error err;
    bool intact = peer_relay_run(relay, until_hung_up, &err) ||
                  (err.kind == ERR_CANCELED && send_last_words(link, &err));
    link->call->reusable = intact && peer_relay_close(relay, wait_for(CLOSE_MS), &err);
    peer_call_end(&link->call);

    peer_relay_drain(relay, until_hung_up);
    link->lost = !intact && !relay->peer_ended;
    if (!relay->peer_ended)
        tunnel_break(link->user_fd);
    shutdown(relay->fd, SHUT_RDWR);
    return NULL;
}

static void link_free(struct peer_link *link)
{
    peer_call_end(&link->call);
    peer_relay_free(&link->relay);
    fd_drop(&link->relay.fd);
    fd_drop(&link->user_fd);
    fd_drop(&link->hung_up);
    free(link);
}

/* It waits for the worker, so that a client which comes straight back finds its session free. */
static void hang_up(struct node *node, struct guest_link *guest_link)
{
    struct peer_link *link = (struct peer_link *)node;
    event_raise(link->hung_up);
    pthread_join(link->thread, NULL);
    link_free(link);
    guest_link->fd = -1;
}

static const struct node_operations operations = {.hang_up = hang_up};

bool peer_link_open(struct control *control, struct peer_call **call, struct guest_link *out,
                    struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "create a socket pair");
    struct peer_link *link = must_alloc(sizeof(*link));
    link->node.op = &operations;
    link->control = control;
    link->call = pointer_move((void *)call);
    link->relay = (struct peer_relay){.channel = &link->call->channel, .fd = ends[0]};
    link->user_fd = ends[1];
    if (!event_open(&link->hung_up, err) || !peer_start_thread(&link->thread, carry, link, err)) {
        link_free(link);
        return false;
    }
    *out = (struct guest_link){.fd = link->user_fd, .node = &link->node};
    return true;
}

bool peer_link_was_lost(const struct guest_link *link)
{
    return link->node && link->node->op == &operations &&
           ((const struct peer_link *)link->node)->lost;
}
