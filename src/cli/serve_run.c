/* A server's life once it has given up root: starting its parts, serving, and stopping them. */
#include "api/telemetry/otlp.h"
#include "base/log.h"
#include "base/log_json.h"
#include "cli/serve_notify.h"
#include "cli/serve_server.h"
#include "node/jail/cgroup.h"
#include "node/layout.h"

#include <sys/signalfd.h>

enum {
    RETRY_MS = 1000,
    MANAGER_PATIENCE_MS = 120 * 1000, /* that we ask of systemd, for one more try or for a stop */
};

typedef bool start_step(struct server *server, struct error *err);

static bool open_node(struct server *server, struct error *err)
{
    const struct serve_options *options = server->options;
    bool is_member = options->cluster.is_member;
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
                                      .upstream_roots = buf_slice(&options->egress.roots),
                                      .id = is_member ? server->node_id : NULL,
                                      .guest_root = is_member ? &server->keys.guest_root : NULL,
                                      .leased = is_member};
    return local_node_open(&node, &server->node, err);
}

static void stop_control(struct server *server)
{
    control_stop(pointer_move((void *)&server->control));
    local_node_close(pointer_move((void *)&server->node));
}

static bool start_control(struct server *server, struct error *err)
{
    const struct serve_options *options = server->options;
    const struct cluster_settings *cluster = &options->cluster;
    if (is_worker(cluster))
        event_clear(server->cluster.fenced_event);
    if (cluster->runs_sandboxes && !open_node(server, err))
        return false;
    struct control_options control = {
        .node = server->node,
        .database_path = cluster->is_member ? cluster->access.database : STATE_DATABASE_FILE,
        .blobs_path = BLOBS_FOLDER,
        .stock_manifest = buf_slice(&server->stock.manifest),
        .pool_size = options->pool,
        .min_memory_mib = options->min_memory_mib,
        .max_sandboxes = options->max_sandboxes,
        .egress_profiles = options->egress.profiles,
        .building = options->building,
        .cluster = cluster->is_member ? &server->cluster : NULL,
    };
    if (control_start(&control, &server->control, err) &&
        control_set_up_teams(server->control, &options->teams, err))
        return true;
    stop_control(server);
    return false;
}

static void stop_api(struct server *server)
{
    if (server->control)
        control_expect_stop(server->control);
    api_stop(pointer_move((void *)&server->api));
}

/* Without a controller, that is only the probes. */
static bool start_api(struct server *server, struct error *err)
{
    const struct serve_options *options = server->options;
    const struct server_names *names = &server->names;
    const struct certificates *certificates = &options->naming.certificates;
    bool starting = !server->control && !server->unfit.kind;
    struct api_options api = {.control = server->control,
                              .worker_only = !options->cluster.serves_api,
                              .readiness = &server->readiness,
                              .management_fd = server->management.fd,
                              .data_fd = server->data.fd,
                              .metrics_fd = server->metrics.fd,
                              .owner_fd = starting ? -1 : server->state.owner_socket,
                              .owner_uid = server->state.operator_uid,
                              .url = names->url,
                              .data_url = names->data_url,
                              .local_url = names->local_url,
                              .local_data_url = names->local_data_url,
                              .domain = *names->domain ? names->domain : NULL,
                              .certificates = certificates->count ? certificates : NULL,
                              .e2b_internet = options->e2b_internet,
                              .in_cluster = options->cluster.is_member};
    api_stop(pointer_move((void *)&server->api));
    return api_start(&api, &server->api, err);
}

/* It stays pending until take_signal. */
static bool is_signaled(const struct server *server)
{
    struct error none;
    return wait_fd(server->signals, POLLIN, wait_for(0), &none);
}

static void take_signal(struct server *server)
{
    struct signalfd_siginfo signal;
    IGNORE(read(server->signals, &signal, sizeof(signal)));
}

/* Repeats a step while the database or the bucket is out of reach, until a signal. */
static bool persist(struct server *server, start_step *step, struct error *err)
{
    char logged[ERROR_TEXT_SIZE] = "";
    while (!step(server, err)) {
        /* The last is of a worker that was fenced again while it started. */
        if (is_signaled(server) ||
            (err->kind != ERR_UNAVAILABLE && err->kind != ERR_TIMEOUT && err->kind != ERR_CANCELED))
            return false;
        autofree char *obstacle = must_format("waiting for %s", server->awaited);
        readiness_set(&server->readiness, obstacle);
        if (!text_equal(err->text, logged))
            log_warning("%s: %s", obstacle, err->text);
        text_copy(logged, sizeof(logged), err->text);
        notify(server->notices, "STATUS=%s\nEXTEND_TIMEOUT_USEC=%d000", obstacle,
               MANAGER_PATIENCE_MS);
        if (!wait_sleep(RETRY_MS, wait_until_canceled(server->signals), err))
            return false;
    }
    return true;
}

static bool start_in_cluster(struct server *server, struct error *err)
{
    server->awaited = "the database or the bucket";
    if (!persist(server, start_control, err))
        return false;
    readiness_set(&server->readiness, "");
    return start_api(server, err);
}

static bool start(struct server *server, struct error *err)
{
    if (!server->options->cluster.is_member)
        return start_control(server, err) && start_api(server, err);
    readiness_set(&server->readiness, server->unfit.text);
    return start_api(server, err) && (server->unfit.kind || (persist(server, server_join, err) &&
                                                             start_in_cluster(server, err)));
}

static bool rejoin(struct server *server, struct error *err)
{
    static const char news[] = "the cluster has given this worker up, so it joins anew";
    log_warning("%s", news);
    readiness_set(&server->readiness, news);
    stop_api(server);
    struct control *fenced = pointer_move((void *)&server->control);
    bool probed = start_api(server, err);
    server->control = fenced;
    stop_control(server);
    if (!probed || !start_in_cluster(server, err))
        return false;
    log_info("joined the cluster again");
    notify(server->notices, "STATUS=serving");
    return true;
}

static void announce(const struct server *server)
{
    const struct cluster_settings *cluster = &server->options->cluster;
    const struct server_names *names = &server->names;
    if (server->metrics.fd >= 0)
        log_info("serving metrics on %s", server->metrics.bound);
    if (server->unfit.kind) {
        log_error("%s", server->unfit.text);
        return;
    }
    if (!cluster->runs_sandboxes) {
        log_info("serving on %s (data plane %s) as an API replica", names->url, names->data_url);
        return;
    }
    if (cluster->serves_api)
        log_info("serving on %s (data plane %s) with %s %s", names->url, names->data_url,
                 server->vmm.driver->runtime, server->vmm.version);
    else
        log_info("serving probes on %s, and running sandboxes with %s %s", server->management.bound,
                 server->vmm.driver->runtime, server->vmm.version);
    if (cluster->is_member)
        log_info("joined the cluster as the worker %s (%s), at %s", cluster->name, server->node_id,
                 server->peer_address);
    if (server->node->info.emulated)
        log_warning("this host has no KVM, so VMs are emulated: that is slow, and is no security "
                    "boundary. Use it for trying and testing; see `airlock doctor`");
    if (!cgroups_are_complete())
        log_warning("this host lacks cgroup v2 controllers, so " NO_CGROUPS_MEANS
                    "; see `airlock doctor`");
}

static bool serve_until_signal(struct server *server, struct error *err)
{
    for (;;) {
        struct pollfd ends[] = {{.fd = server->signals, .events = POLLIN},
                                {.fd = server->launcher.socket, .events = POLLRDHUP},
                                {.fd = server->cluster.fenced_event, .events = POLLIN}};
        if (!wait_any(ends, COUNT_OF(ends), wait_until_canceled(-1), err))
            return false;
        if (ends[0].revents)
            return true;
        if (ends[1].revents)
            return fail(err, ERR_SYSTEM,
                        "the launcher has exited; start the server again, and it will "
                        "find its sandboxes running");
        if (!rejoin(server, err))
            return false;
    }
}

/* It is not a failure to stop with sandboxes left: they keep running, as after any stop. */
static void take_leave(struct server *server)
{
    int64_t drain_ms = server->control ? server->options->cluster.drain_ms : 0;
    readiness_set(&server->readiness, "the server is stopping");
    notify(server->notices, "STOPPING=1\nSTATUS=stopping\nEXTEND_TIMEOUT_USEC=%lld000",
           (long long)drain_ms + MANAGER_PATIENCE_MS);
    if (!drain_ms) {
        log_info("stopping; sandboxes keep running");
        return;
    }
    log_info("moving sandboxes away before stopping; another signal cuts that short");
    take_signal(server);
    struct error err;
    if (control_leave(server->control, wait_within(wait_until_canceled(server->signals), drain_ms),
                      &err))
        log_info("stopping; no sandbox is left here");
    else
        log_warning(
            "stopping before the drain has ended, with the remaining sandboxes left here: %s",
            is_signaled(server) ? "there was another signal" : err.text);
}

static void server_end(struct server *server)
{
    stop_api(server);
    fd_drop(&server->management.fd);
    fd_drop(&server->data.fd);
    stop_control(server);
    otlp_stop();
    server_forget_cluster(server);
    server_close(server);
}

/* A signal that ends the wait for a cluster is a stop like any other. */
static bool was_interrupted(const struct server *server)
{
    if (!server->options->cluster.is_member || !is_signaled(server))
        return false;
    log_info("stopping without having joined the cluster");
    return true;
}

bool serve_run(const struct serve_options *options, int *ready, struct error *err)
{
    __attribute__((cleanup(server_end))) struct server server = SERVER_CLOSED(options);
    if (options->json_log)
        log_use_json();
    if (!server_open(&server, err) ||
        (options->otlp_endpoint && !otlp_start(options->otlp_endpoint, err)))
        return false;
    if (!start(&server, err))
        return was_interrupted(&server);
    announce(&server);
    fd_drop(ready);
    notify(server.notices, "READY=1\nSTATUS=%s", server.unfit.kind ? server.unfit.text : "serving");
    if (!serve_until_signal(&server, err))
        return was_interrupted(&server);
    take_leave(&server);
    return true;
}
