/* The server's start, in two halves: what needs root, and what follows once that is given up. */
#include "cli/serve.h"

#include "api/api.h"
#include "base/log.h"
#include "cli/serve_state.h"
#include "http/server.h"
#include "image/disk.h"
#include "image/stock.h"
#include "node/jail/cgroup.h"
#include "node/jail/privilege.h"
#include "node/layout.h"
#include "node/local.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

struct listener {
    int fd;
    char bound[HTTP_ADDRESS_SIZE];
};

struct server {
    struct state state;
    struct vmm vmm;
    struct stock stock;
    struct launcher launcher;
    struct listener management, data;
    struct server_names names;
    struct blank_disks blanks;
    int signals;
    struct node *node;
    struct control *control;
    struct api *api;
};

#define SERVER_CLOSED                                                                              \
    {                                                                                              \
        .state = STATE_CLOSED, .launcher = {-1}, .management = {-1}, .data = {-1},                 \
        .blanks = {-1, -1}, .signals = -1                                                          \
    }
#define autoserver __attribute__((cleanup(server_close)))

static void server_close(struct server *server)
{
    if (server->control)
        control_expect_stop(server->control);
    if (server->api)
        api_stop(server->api);
    fd_drop(&server->management.fd);
    fd_drop(&server->data.fd);
    if (server->control)
        control_stop(server->control);
    local_node_close(server->node);
    launcher_stop(&server->launcher);
    fd_drop(&server->blanks.usual);
    fd_drop(&server->blanks.smallest);
    fd_drop(&server->signals);
    buf_free(&server->stock.manifest);
    state_close(&server->state);
}

static bool open_listener(const char *chosen, const char *usual, bool any_port_will_do,
                          struct listener *out, struct error *err)
{
    return http_listen(chosen ? chosen : usual, &out->fd, out->bound, err) ||
           (!chosen && any_port_will_do && err->kind == ERR_CONFLICT &&
            http_listen("127.0.0.1:0", &out->fd, out->bound, err));
}

static bool catch_signals(struct server *server, struct error *err)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    server->signals = signalfd(-1, &stopping, SFD_CLOEXEC);
    return server->signals >= 0 || fail_errno(err, "catch signals");
}

static bool give_up_root(struct server *server, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    struct state *state = &server->state;
    if (!launcher_start(&server->launcher, &server->vmm, state->jails, err))
        return false;
    fd_drop(&state->jails);
    fd_drop(&state->folder);
    return (fchdir(state->data) == 0 || fail_errno(err, "enter the state folder")) &&
           privilege_drop(state->uid, state->gid, err);
}

static bool start_as_root(struct server *server, const struct serve_options *options,
                          struct error *err)
{
    return state_open(options->state, &server->state, err) &&
           vmm_select(options->vmm, &server->vmm, err) &&
           open_listener(options->listen, "127.0.0.1:8080", options->detach, &server->management,
                         err) &&
           open_listener(options->data_listen, "127.0.0.1:8090", options->detach, &server->data,
                         err) &&
           naming_resolve(&options->naming, server->management.bound, server->data.bound,
                          &server->names, err) &&
           stock_prepare(false, err) &&
           stock_install(server->state.blobs, options->kernel, &server->stock, err) &&
           catch_signals(server, err) && give_up_root(server, err);
}

static bool open_node(struct server *server, const struct serve_options *options, struct error *err)
{
    if (!disk_make_blank(DISK_DEFAULT_MIB, &server->blanks.usual, err) ||
        !disk_make_blank(DISK_MIN_MIB, &server->blanks.smallest, err))
        return false;
    uint64_t memory =
        options->max_memory_mib ? options->max_memory_mib : admission_host_capacity_mib();
    struct local_node_options node = {.vmm = &server->vmm,
                                      .launcher = &server->launcher,
                                      .kernel = server->stock.kernel,
                                      .initramfs = server->stock.initramfs,
                                      .modules = server->stock.modules,
                                      .blanks = server->blanks,
                                      .capacity_mib = memory * options->overcommit_percent / 100,
                                      .rates = options->rates,
                                      .dialler = &options->egress.dialler,
                                      .upstream_roots = buf_slice(&options->egress.roots)};
    return local_node_open(&node, &server->node, err);
}

static bool start_serving(struct server *server, const struct serve_options *options,
                          struct error *err)
{
    struct control_options control = {.node = server->node,
                                      .database_path = STATE_DATABASE_FILE,
                                      .blobs_path = BLOBS_FOLDER,
                                      .stock_manifest = buf_slice(&server->stock.manifest),
                                      .pool_size = options->pool,
                                      .min_memory_mib = options->min_memory_mib,
                                      .max_sandboxes = options->max_sandboxes,
                                      .egress_profiles = options->egress.profiles,
                                      .building = options->building};
    if (!control_start(&control, &server->control, err))
        return false;
    const struct server_names *names = &server->names;
    const struct certificates *certificates = &options->naming.certificates;
    struct api_options api = {.control = server->control,
                              .management_fd = server->management.fd,
                              .data_fd = server->data.fd,
                              .owner_fd = server->state.owner_socket,
                              .owner_uid = state_operator(),
                              .url = names->url,
                              .data_url = names->data_url,
                              .local_url = names->local_url,
                              .local_data_url = names->local_data_url,
                              .domain = *names->domain ? names->domain : NULL,
                              .certificates = certificates->count ? certificates : NULL,
                              .e2b_internet = options->e2b_internet};
    return api_start(&api, &server->api, err);
}

bool serve_run(const struct serve_options *options, int *ready, struct error *err)
{
    autoserver struct server server = SERVER_CLOSED;
    if (!start_as_root(&server, options, err) || !open_node(&server, options, err) ||
        !start_serving(&server, options, err))
        return false;
    log_info("serving on %s (data plane %s) with %s %s", server.names.url, server.names.data_url,
             server.vmm.driver->runtime, server.vmm.version);
    if (server.node->info.emulated)
        log_warning("this host has no KVM, so VMs are emulated: that is slow, and is no security "
                    "boundary. Use it for trying and testing; see `airlock doctor`");
    if (!cgroups_are_complete())
        log_warning("this host lacks cgroup v2 controllers, so " NO_CGROUPS_MEANS
                    "; see `airlock doctor`");
    fd_drop(ready);

    struct pollfd ends[] = {{.fd = server.signals, .events = POLLIN},
                            {.fd = server.launcher.socket, .events = POLLRDHUP}};
    if (!wait_any(ends, COUNT_OF(ends), wait_until_canceled(-1), err))
        return false;
    if (!ends[0].revents)
        return fail(err, ERR_SYSTEM,
                    "the launcher has exited; start the server again, and it will "
                    "find its sandboxes running");
    log_info("stopping; sandboxes keep running");
    return true;
}

static bool end_jails(struct server *server, const struct names *ids, struct error *err)
{
    for (size_t i = 0; i < ids->count; i++)
        if (!launcher_end(&server->launcher, ids->name[i], err))
            return false;
    return true;
}

bool serve_purge(const struct serve_options *options, struct error *err)
{
    autoserver struct server server = SERVER_CLOSED;
    autonames struct names jails = {0};
    autonames struct names files = {0};
    if (!file_exists(AT_FDCWD, options->state))
        return true;
    if (!state_open(options->state, &server.state, err) ||
        !vmm_select(options->vmm, &server.vmm, err) ||
        !folder_list(server.state.jails, &jails, err) || !give_up_root(&server, err) ||
        !end_jails(&server, &jails, err) || !folder_list(server.state.data, &files, err))
        return false;
    for (size_t i = 0; i < files.count; i++)
        if (!file_remove_tree(server.state.data, files.name[i], err))
            return false;
    return true;
}
