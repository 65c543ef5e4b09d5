#include "node/jail/launcher.h"

#include "base/log.h"
#include "base/text.h"
#include "node/jail/cgroup.h"
#include "node/jail/jail.h"
#include "node/jail/timer.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum {
    RECORD_MAX_SIZE = 4 * KIB,
    STAT_START_TIME_FIELD = 22,
    REPLY_TIMEOUT_MS = 10000,
};

struct service {
    struct jail_plan plan;
    struct cgroups cgroups;
    char *title; /* the memory that ps shows as the command line */
    size_t title_size;
};

/* Names one process for all time, which a pid alone does not: "pid start-time boot-id". */
static bool describe_process(pid_t pid, struct buf *out, struct error *err)
{
    autofree char *path = must_format("/proc/%d/stat", pid);
    autobuf struct buf status = {0};
    autobuf struct buf boot = {0};
    if (!file_read(AT_FDCWD, path, RECORD_MAX_SIZE, &status, err) ||
        !file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", RECORD_MAX_SIZE, &boot, err))
        return false;
    /* The second field is the process's name, in parentheses. */
    const char *at = strrchr(buf_text(&status), ')');
    for (int field = 2; at && field < STAT_START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return fail(err, ERR_SYSTEM, "%s is malformed", path);
    buf_printf(out, "%d %llu %s", pid, strtoull(at, NULL, 10), buf_text(&boot));
    return true;
}

static pid_t recorded_pid(const struct buf *record)
{
    return (pid_t)strtol(buf_text(record), NULL, 10);
}

/* `*out` is a pidfd, or -1 if the jail has ended. */
static bool find_warden(const char *machine_id, int *out, struct error *err)
{
    autobuf struct buf record = {0};
    autobuf struct buf present = {0};
    *out = -1;
    if (!file_read(LAUNCHER_FD_RECORDS, machine_id, RECORD_MAX_SIZE, &record, err))
        return err->sys == ENOENT;
    pid_t pid = recorded_pid(&record);
    autoclose int process = pidfd_open(pid, 0);
    if (process < 0)
        return errno == ESRCH || errno == EINVAL || errno == ENOENT ||
               fail_errno(err, "pidfd_open");
    struct error ended;
    if (describe_process(pid, &present, &ended) &&
        text_equal(buf_text(&record), buf_text(&present)) &&
        !wait_fd(process, POLLIN, wait_for(0), &ended))
        *out = fd_move(&process);
    return true;
}

static bool require_ended(const char *machine_id, struct error *err)
{
    autoclose int warden = -1;
    return find_warden(machine_id, &warden, err) &&
           (warden < 0 || fail(err, ERR_CONFLICT, "%s is still running", machine_id));
}

/* Not synced: no jail outlives the host's memory. */
static bool record_warden(const char *machine_id, pid_t pid, struct error *err)
{
    autobuf struct buf record = {0};
    autoclose int fd = -1;
    return describe_process(pid, &record, err) &&
           file_create(LAUNCHER_FD_RECORDS, machine_id, 0644, &fd, err) &&
           file_write_at(fd, record.data, record.size, 0, err);
}

static _Noreturn void become_jail(const struct service *service, struct vm *vm)
{
    memset(service->title, 0, service->title_size);
    text_format(service->title, service->title_size, "airlock warden %s", vm->config.id);
    prctl(PR_SET_NAME, "airlock-warden", 0, 0, 0);
    jail_run(&service->plan, vm);
}

static bool launch(const struct service *service, struct wire_packet *request, int *warden,
                   struct error *err)
{
    autoclose_files struct vm_files files = vm_files_none();
    autoclose int cgroup = -1;
    struct vm vm = {.driver = service->plan.driver};
    if (!vm_config_get(&request->message, &vm.config, err) ||
        !vm_files_take(request, &files, err) || !require_ended(vm.config.id, err) ||
        !cgroup_create(&service->cgroups, &vm, &cgroup, err))
        return false;
    vm.files = files;

    struct clone_args child = {
        .flags = CLONE_NEWPID | CLONE_PIDFD | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
        .pidfd = (uintptr_t)warden,
        .exit_signal = SIGCHLD,
        .cgroup = cgroup >= 0 ? (uint64_t)cgroup : 0,
    };
    pid_t pid = (pid_t)syscall(SYS_clone3, &child, sizeof(child));
    if (pid == 0)
        become_jail(service, &vm);
    if (pid < 0)
        return fail_errno(err, "create a PID namespace");
    if (record_warden(vm.config.id, pid, err))
        return true;
    pidfd_send_signal(*warden, SIGKILL, NULL, 0);
    return false;
}

static bool kill_jail(const char *machine_id, int *warden, struct error *err)
{
    return find_warden(machine_id, warden, err) &&
           (*warden < 0 || pidfd_send_signal(*warden, SIGKILL, NULL, 0) == 0 || errno == ESRCH ||
            fail_errno(err, "kill %s", machine_id));
}

static bool forget(const struct service *service, const char *machine_id, struct error *err)
{
    if (!require_ended(machine_id, err))
        return false;
    cgroup_remove(&service->cgroups, machine_id);
    return file_remove_tree(LAUNCHER_FD_RECORDS, machine_id, err);
}

static bool confine_timer(const struct service *service, const char *machine_id, struct error *err)
{
    autobuf struct buf record = {0};
    if (!file_read(LAUNCHER_FD_RECORDS, machine_id, RECORD_MAX_SIZE, &record, err))
        return err->sys == ENOENT;
    timer_confine(&service->cgroups, machine_id, recorded_pid(&record));
    return true;
}

static bool perform(const struct service *service, struct wire_packet *request, int *warden,
                    struct error *err)
{
    char machine_id[ID_SIZE];
    if (!machine_id_get(&request->message, machine_id, err))
        return false;
    switch (request->message.type) {
    case LAUNCHER_LAUNCH:
        return launch(service, request, warden, err);
    case LAUNCHER_FIND:
        return find_warden(machine_id, warden, err);
    case LAUNCHER_KILL:
        return kill_jail(machine_id, warden, err);
    case LAUNCHER_FORGET:
        return forget(service, machine_id, err);
    case LAUNCHER_CONFINE_TIMER:
        return confine_timer(service, machine_id, err);
    default:
        return fail(err, ERR_UNSUPPORTED, "the launcher has no such request");
    }
}

static bool serve_request(const struct service *service, struct error *err)
{
    autopacket struct wire_packet request = {0};
    if (!wire_receive(LAUNCHER_FD_SERVER, &request, wait_until_canceled(-1), err))
        return false;
    autoclose int warden = -1;
    autobuf struct buf reply = {0};
    if (perform(service, &request, &warden, err))
        wire_put_empty(&reply, WIRE_OK);
    else
        wire_put_error(&reply, err);
    struct passed_fds result = {.fd = {warden}, .count = warden >= 0};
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
