/* What a server needs of its host, and needs root for: the state folder, ports and the launcher. */
#include "cli/serve_member.h"
#include "cli/serve_notify.h"
#include "cli/serve_server.h"
#include "image/disk.h"
#include "node/jail/privilege.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

void server_close(struct server *server)
{
    fd_drop(&server->management.fd);
    fd_drop(&server->data.fd);
    fd_drop(&server->peer.fd);
    fd_drop(&server->metrics.fd);
    launcher_stop(&server->launcher);
    fd_drop(&server->blanks.usual);
    fd_drop(&server->blanks.smallest);
    fd_drop(&server->signals);
    fd_drop(&server->notices);
    buf_free(&server->stock.manifest);
    state_close(&server->state);
}

static bool open_state(struct server *server, struct error *err)
{
    const struct serve_options *options = server->options;
    server->state.operator_uid = options->owner;
    if (!options->cluster.runs_sandboxes)
        return state_open_scratch(options->state, &server->state, err);
    return state_open(options->state, &server->state, err) &&
           (member_check_folder(server->state.data, options->cluster.is_member, err) ||
            fail_wrap(err, "the state folder %s", options->state));
}

/* On a single machine someone sees the warning. In a cluster, tenants would not know. */
static bool is_fit(const struct cluster_settings *cluster, struct error *why_not)
{
    struct error no_kvm;
    return !is_worker(cluster) || cluster->emulate || host_has_kvm(&no_kvm) ||
           fail(why_not, ERR_PRECONDITION,
                "this worker does not join the cluster, as it has no KVM: %s. With --emulate it "
                "would, but emulation is slow and is no security boundary",
                no_kvm.text);
}

static bool open_listener(const char *chosen, const char *usual, bool any_port_will_do,
                          struct listener *out, struct error *err)
{
    return http_listen(chosen ? chosen : usual, &out->fd, out->bound, err) ||
           (!chosen && any_port_will_do && err->kind == ERR_CONFLICT &&
            http_listen("127.0.0.1:0", &out->fd, out->bound, err));
}

static bool open_listeners(struct server *server, struct error *err)
{
    const struct serve_options *options = server->options;
    if (!open_listener(options->listen, "127.0.0.1:8080", options->detach, &server->management,
                       err))
        return false;
    if (is_worker(&options->cluster) &&
        !open_listener(options->cluster.peer_listen, ":8070", false, &server->peer, err))
        return fail_wrap(err, "--peer-listen");
    if (options->metrics_listen &&
        !open_listener(options->metrics_listen, NULL, false, &server->metrics, err))
        return fail_wrap(err, "--metrics-listen");
    return !options->cluster.serves_api ||
           (open_listener(options->data_listen, "127.0.0.1:8090", options->detach, &server->data,
                          err) &&
            naming_resolve(&options->naming, server->management.bound, server->data.bound,
                           &server->names, err));
}

static bool catch_signals(struct server *server, struct error *err)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGHUP);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    server->signals = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    return server->signals >= 0 || fail_errno(err, "catch signals");
}

/* Other processes of the same user must not read the keys out of this one. */
static bool seal_process(struct error *err)
{
    return (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
            prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0) ||
           fail_errno(err, "give up privileges");
}

bool server_give_up_root(struct server *server, bool with_launcher, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    struct state *state = &server->state;
    if (with_launcher && !launcher_start(&server->launcher, &server->vmm, state->jails, err))
        return false;
    fd_drop(&state->jails);
    fd_drop(&state->folder);
    return (fchdir(state->data) == 0 || fail_errno(err, "enter the state folder")) &&
           (geteuid() == 0 ? privilege_drop(state->uid, state->gid, err) : seal_process(err));
}

static bool open_with_vms(struct server *server, struct error *err)
{
    const struct serve_options *options = server->options;
    return vmm_select(options->vmm, &server->vmm, err) && open_listeners(server, err) &&
           stock_prepare(false, err) &&
           stock_install(server->state.blobs, options->kernel, &server->stock, err) &&
           catch_signals(server, err) && server_give_up_root(server, true, err) &&
           disk_make_blank(DISK_DEFAULT_MIB, &server->blanks.usual, err) &&
           disk_make_blank(DISK_MIN_MIB, &server->blanks.smallest, err);
}

static bool open_without_vms(struct server *server, struct error *err)
{
    return open_listeners(server, err) && catch_signals(server, err) &&
           server_give_up_root(server, false, err);
}

bool server_open(struct server *server, struct error *err)
{
    const struct cluster_settings *cluster = &server->options->cluster;
    server->notices = notify_open();
    bool runs_vms = cluster->runs_sandboxes && is_fit(cluster, &server->unfit);
    if (!open_state(server, err) ||
        !(runs_vms ? open_with_vms(server, err) : open_without_vms(server, err)))
        return false;
    if (cluster->is_member)
        cluster_access_restore_logins(&cluster->access);
    return true;
}
