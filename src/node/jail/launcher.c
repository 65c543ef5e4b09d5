#include "node/jail/launcher.h"

#include "base/log.h"
#include "base/text.h"
#include "node/jail/cgroup.h"
#include "node/jail/egress.h"
#include "node/jail/imager_jail.h"
#include "node/jail/process.h"
#include "node/jail/record.h"
#include "node/jail/timer.h"

#include <sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

enum {
    REPLY_TIMEOUT_MS = 10000
};

struct service {
    struct jail_plan plan;
    struct cgroups cgroups;
    char *title; /* the memory that ps shows as the command line */
    size_t title_size;
};

static void set_title(const struct service *service, const char *role, const char *machine_id)
{
    autofree char *name = must_format("airlock-%s", role);
    prctl(PR_SET_NAME, name, 0, 0, 0);
    memset(service->title, 0, service->title_size);
    text_format(service->title, service->title_size, "airlock %s%s%s", role, *machine_id ? " " : "",
                machine_id);
}

/* A child that is not on record could never be found again. */
static bool record_or_kill(const char *machine_id, enum role role, pid_t pid, int process,
                           struct error *err)
{
    if (pid < 0)
        return fail_errno(err, "create a PID namespace");
    if (record_write(LAUNCHER_FD_RECORDS, machine_id, role, pid, err))
        return true;
    pidfd_send_signal(process, SIGKILL, NULL, 0);
    return false;
}

static bool require_ended(const char *machine_id, enum role role, struct error *err)
{
    autoclose int process = -1;
    return record_find(LAUNCHER_FD_RECORDS, machine_id, role, &process, err) &&
           (process < 0 || fail(err, ERR_CONFLICT, "%s is still running", machine_id));
}

static bool require_all_ended(const char *machine_id, struct error *err)
{
    return require_ended(machine_id, ROLE_WARDEN, err) &&
           require_ended(machine_id, ROLE_GATEWAY, err);
}

static bool launch(const struct service *service, struct wire_packet *request, int *warden,
                   struct error *err)
{
    autoclose_files struct vm_files files = vm_files_none();
    autoclose int cgroup = -1;
    struct vm vm = {.driver = service->plan.driver};
    if (!vm_config_get(&request->message, &vm.config, err) ||
        !vm_files_take(request, &files, err) || !require_all_ended(vm.config.id, err) ||
        !cgroup_create(&service->cgroups, &vm, &cgroup, err))
        return false;
    vm.files = files;
    vm.has_modules = files.fd[VM_FILE_MODULES] >= 0;

    pid_t pid = process_fork(CLONE_NEWPID, cgroup, warden);
    if (pid == 0) {
        set_title(service, "warden", vm.config.id);
        jail_run(&service->plan, &vm);
    }
    return record_or_kill(vm.config.id, ROLE_WARDEN, pid, *warden, err);
}

static bool require_fds(const struct passed_fds *fds, size_t count, struct error *err)
{
    return fds->count == count || fail(err, ERR_INVALID, "it takes %zu descriptors", count);
}

static bool start_gateway(const struct service *service, const char *machine_id,
                          const struct passed_fds *fds, int *gateway, struct error *err)
{
    autoclose int warden = -1;
    autoclose int cgroup = -1;
    if (!require_fds(fds, GATEWAY_FD_COUNT, err) ||
        !record_find(LAUNCHER_FD_RECORDS, machine_id, ROLE_WARDEN, &warden, err) ||
        !(warden >= 0 || fail(err, ERR_NOT_FOUND, "the VM has ended")) ||
        !require_ended(machine_id, ROLE_GATEWAY, err) ||
        !cgroup_create_for_gateway(&service->cgroups, machine_id, &cgroup, err))
        return false;
    pid_t pid = process_fork(CLONE_NEWPID, cgroup, gateway);
    if (pid == 0) {
        set_title(service, "gateway", machine_id);
        egress_run_gateway(&service->plan, fds, warden);
    }
    return record_or_kill(machine_id, ROLE_GATEWAY, pid, *gateway, err);
}

/* It needs no record, as it ends by itself once nobody holds a socket to it. */
static bool start_dialler(const struct service *service, const struct passed_fds *fds, int *dialler,
                          struct error *err)
{
    autoclose int cgroup = -1;
    if (!require_fds(fds, DIALLER_FD_COUNT, err) ||
        !cgroup_open_for_dialler(&service->cgroups, &cgroup, err))
        return false;
    pid_t pid = process_fork(CLONE_NEWPID | CLONE_NEWIPC, cgroup, dialler);
    if (pid == 0) {
        set_title(service, "dialler", "");
        egress_run_dialler(&service->plan, fds);
    }
    return pid > 0 || fail_errno(err, "create a PID namespace");
}

/* It needs no record or cgroup of its own, as it does not outlive the server. */
static bool start_imager(const struct service *service, const struct passed_fds *fds, int *imager,
                         struct error *err)
{
    if (!require_fds(fds, IMAGER_FD_COUNT, err))
        return false;
    pid_t pid = process_fork(CLONE_NEWPID, -1, imager);
    if (pid == 0) {
        set_title(service, "imager", "");
        imager_jail_run(&service->plan, fds);
    }
    return pid > 0 || fail_errno(err, "create a PID namespace");
}

static bool kill_process(const char *machine_id, enum role role, int *process, struct error *err)
{
    return record_find(LAUNCHER_FD_RECORDS, machine_id, role, process, err) &&
           (*process < 0 || pidfd_send_signal(*process, SIGKILL, NULL, 0) == 0 || errno == ESRCH ||
            fail_errno(err, "kill %s", machine_id));
}

static bool forget(const struct service *service, const char *machine_id, struct error *err)
{
    if (!require_all_ended(machine_id, err))
        return false;
    cgroup_remove(&service->cgroups, machine_id);
    return file_remove_tree(LAUNCHER_FD_RECORDS, machine_id, err);
}

static bool confine_timer(const struct service *service, const char *machine_id, struct error *err)
{
    pid_t warden = 0;
    if (!record_warden_pid(LAUNCHER_FD_RECORDS, machine_id, &warden, err))
        return err->sys == ENOENT;
    timer_confine(&service->cgroups, machine_id, warden);
    return true;
}

static bool perform(const struct service *service, struct wire_packet *request, int *process,
                    struct error *err)
{
    char machine_id[ID_SIZE];
    if (request->message.type == LAUNCHER_START_DIALLER)
        return start_dialler(service, &request->fds, process, err);
    if (request->message.type == LAUNCHER_START_IMAGER)
        return start_imager(service, &request->fds, process, err);
    if (!machine_id_get(&request->message, machine_id, err))
        return false;
    switch (request->message.type) {
    case LAUNCHER_LAUNCH:
        return launch(service, request, process, err);
    case LAUNCHER_FIND:
        return record_find(LAUNCHER_FD_RECORDS, machine_id, ROLE_WARDEN, process, err);
    case LAUNCHER_KILL:
        return kill_process(machine_id, ROLE_WARDEN, process, err);
    case LAUNCHER_FORGET:
        return forget(service, machine_id, err);
    case LAUNCHER_CONFINE_TIMER:
        return confine_timer(service, machine_id, err);
    case LAUNCHER_START_GATEWAY:
        return start_gateway(service, machine_id, &request->fds, process, err);
    case LAUNCHER_FIND_GATEWAY:
        return record_find(LAUNCHER_FD_RECORDS, machine_id, ROLE_GATEWAY, process, err);
    case LAUNCHER_KILL_GATEWAY:
        return kill_process(machine_id, ROLE_GATEWAY, process, err);
    default:
        return fail(err, ERR_UNSUPPORTED, "the launcher has no such request");
    }
}

static bool serve_request(const struct service *service, struct error *err)
{
    autopacket struct wire_packet request = {0};
    if (!wire_receive(LAUNCHER_FD_SERVER, &request, wait_until_canceled(-1), err))
        return false;
    autoclose int process = -1;
    autobuf struct buf reply = {0};
    if (perform(service, &request, &process, err))
        wire_put_empty(&reply, WIRE_OK);
    else
        wire_put_error(&reply, err);
    struct passed_fds result = {.fd = {process}, .count = process >= 0};
    return io_send_packet(LAUNCHER_FD_SERVER, buf_slice(&reply), &result,
                          wait_for(REPLY_TIMEOUT_MS), err);
}

int launcher_serve(int argc, char **argv)
{
    const struct vmm_driver *driver = argc >= 3 ? vmm_driver_named(argv[1]) : NULL;
    if (!driver || fcntl(LAUNCHER_FD_SERVER, F_SETFD, FD_CLOEXEC) < 0 ||
        fcntl(LAUNCHER_FD_RECORDS, F_SETFD, FD_CLOEXEC) < 0) {
        log_error("the launcher is started by `airlock serve`, not by hand");
        return 2;
    }
    prctl(PR_SET_NAME, "airlock-launch", 0, 0, 0);
    struct service service = {.cgroups = cgroups_open(), .title = program_invocation_name};
    service.title_size = (size_t)(strchr(argv[argc - 1], 0) - service.title);

    struct error err;
    if (jail_plan_make(driver, argv[2], &service.plan, &err)) {
        signal(SIGCHLD, SIG_IGN);
        while (serve_request(&service, &err))
            continue;
    }
    /* A leak checker's exit handler waits for a child of its own. */
    signal(SIGCHLD, SIG_DFL);
    jail_plan_free(&service.plan);
    if (err.kind != ERR_CLOSED)
        log_error("launcher: %s", err.text);
    return err.kind != ERR_CLOSED;
}
