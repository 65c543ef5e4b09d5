#include "api/owner.h"

#include "base/io.h"

#include <sys/socket.h>

enum {
    OWNER_WRITE_MS = 1000,
    ACCEPT_RETRY_MS = 100,
};

struct owner_server {
    const struct api_options *options;
    int stop_fd;
    pthread_t thread;
};

static bool check_peer(int fd, uid_t owner, struct error *err)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return fail_errno(err, "identify the caller");
    return peer.uid == 0 || peer.uid == owner ||
           fail(err, ERR_DENIED,
                "only root and the server's owner (uid %u) may use it: try sudo, `airlock login "
                "URL`, or `owner = USER` in its configuration",
                owner);
}

static json_t *describe(const struct api_options *options, const char *token)
{
    char pin[KEY_PIN_SIZE];
    /* A client that dials an address gives no name, and so gets the first certificate. */
    if (options->certificates)
        certificate_pin(options->certificates->context[0], pin);
    return json_pack("{ss ss ss ss ss ss*}", "url", options->url, "data_url", options->data_url,
                     "local_url", options->local_url, "local_data_url", options->local_data_url,
                     "token", token, "key_pin", options->certificates ? pin : NULL);
}

static bool check_api(const struct api_options *options, struct error *err)
{
    if (options->worker_only)
        return fail(err, ERR_PRECONDITION, WORKER_SERVES_NO_API);
    return options->control ||
           fail(err, ERR_PRECONDITION, "the server is not ready; its log and its /readyz say why");
}

/* Nothing is read from the peer, so it cannot hold us up. */
static void answer(const struct api_options *options, int fd)
{
    char token[TOKEN_SIZE];
    struct error err;
    bool granted = check_peer(fd, options->owner_uid, &err) && check_api(options, &err) &&
                   control_owner_token(options->control, token, &err);
    json_auto_t *reply = granted ? describe(options, token) : json_pack("{ss}", "error", err.text);
    autobuf struct buf line = {0};
    json_append(&line, reply);
    buf_append_text(&line, "\n");
    /* A peer that only checks for a listener leaves without reading. */
    IGNORE(io_write_all(fd, line.data, line.size, wait_for(OWNER_WRITE_MS), &err));
}

static void *serve(void *argument)
{
    const struct owner_server *server = argument;
    const struct wait wait = wait_until_canceled(server->stop_fd);
    const int listener = server->options->owner_fd;
    struct error err;
    while (wait_fd(listener, POLLIN, wait, &err)) {
        autoclose int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0)
            answer(server->options, fd);
        else if (!wait_sleep(ACCEPT_RETRY_MS, wait, &err))
            break;
    }
    return NULL;
}

bool owner_server_start(const struct api_options *options, struct owner_server **out,
                        struct error *err)
{
    autofree struct owner_server *server = must_alloc(sizeof(*server));
    server->options = options;
    if (!event_open(&server->stop_fd, err))
        return false;
    errno = pthread_create(&server->thread, NULL, serve, server);
    if (errno) {
        fd_drop(&server->stop_fd);
        return fail_errno(err, "serve the owner's socket");
    }
    *out = pointer_move((void *)&server);
    return true;
}

void owner_server_stop(struct owner_server *server)
{
    if (!server)
        return;
    event_raise(server->stop_fd);
    pthread_join(server->thread, NULL);
    fd_drop(&server->stop_fd);
    free(server);
}
