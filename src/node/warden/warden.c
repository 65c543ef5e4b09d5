#include "node/warden/warden.h"

#include "base/clock.h"
#include "base/text.h"
#include "node/jail/tap.h"
#include "node/warden/brake.h"
#include "wire/machine.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/wait.h>

enum {
    CONSOLE_TAIL_SIZE = 8 * KIB, /* a panic's first line comes before its whole trace */
    CONSOLE_QUOTE_SIZE = 360,
    CONSOLE_READ_SIZE = 16 * KIB,
    REQUEST_TIMEOUT_MS = 10000,
    EXIT_GRACE_MS = 200,
    STALL_RETRY_MS = 1000,
};

struct warden {
    struct vm *vm;
    int console;
    struct buf console_tail;
    bool paused;   /* as it was last asked */
    bool deferred; /* the VMM has yet to hear of that, for want of a lease */
};

static void read_console(struct warden *warden)
{
    struct buf *tail = &warden->console_tail;
    ssize_t got = read(warden->console, buf_reserve(tail, CONSOLE_READ_SIZE), CONSOLE_READ_SIZE);
    if (got == 0)
        fd_drop(&warden->console);
    buf_commit(tail, got < 0 ? 0 : (size_t)got);
    if (tail->size > CONSOLE_TAIL_SIZE)
        buf_consume(tail, tail->size - CONSOLE_TAIL_SIZE);
}

static void explain_exit(struct warden *warden, struct error *out)
{
    siginfo_t end = {0};
    waitid(P_PIDFD, (id_t)warden->vm->process, &end, WEXITED | WNOWAIT);
    size_t most_reads = 8;
    while (warden->console >= 0 && most_reads--)
        read_console(warden);

    const struct buf *tail = &warden->console_tail;
    const char *panic = strstr(buf_text(tail), "Kernel panic");
    const char *last = buf_text(tail) + tail->size - MIN_OF(tail->size, (size_t)CONSOLE_QUOTE_SIZE);
    const char *quote = panic ? panic : last;
    const char *label = *quote ? "; its last output: " : "";
    if (end.si_code != CLD_EXITED)
        error_set(out, ERR_SYSTEM, "the VMM was killed by signal %d%s%s", end.si_status, label,
                  quote);
    else if (end.si_status)
        error_set(out, ERR_SYSTEM, "the VMM exited with status %d%s%s", end.si_status, label,
                  quote);
    else
        error_set(out, ERR_SYSTEM, "the guest shut down or crashed%s%s", label, quote);
}

static _Noreturn void quit(const struct error *why)
{
    fputs(why->text, stderr);
    _exit(1);
}

static bool dial(struct passed_fds *out, struct error *err)
{
    struct sockaddr_in agent = {.sin_family = AF_INET,
                                .sin_port = htons(AGENT_PORT),
                                .sin_addr.s_addr = inet_addr(AGENT_GUEST_ADDRESS)};
    /* Closing resets, since a socket that waits for a dead guest would keep the namespace. */
    struct linger reset = {.l_onoff = 1, .l_linger = 0};
    int on = 1;
    autoclose int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ||
        (connect(fd, (struct sockaddr *)&agent, sizeof(agent)) < 0 && errno != EINPROGRESS))
        return fail_errno(err, "dial the guest");
    out->fd[out->count++] = fd_move(&fd);
    return true;
}

/* A boot runs the guest at once. */
static bool boot_under_lease(struct vm *vm, struct wait wait, struct error *err)
{
    const struct wait tethered = wait_until(wait.deadline_ms, vm->files.fd[VM_FILE_TETHER]);
    while (brake_lease_has_ended())
        if (!wait_sleep(BRAKE_POLL_MS, tethered, err))
            return fail(err, ERR_UNAVAILABLE, "the worker's lease has ended");
    brake_set_armed(true);
    return vm->driver->boot(vm, wait, err);
}

static bool start(struct warden *warden, struct wire_packet *request, struct error *err)
{
    struct vm *vm = warden->vm;
    if (!wire_expect(&request->message, WARDEN_START, err) ||
        !vm_files_take(request, &vm->files, err))
        return false;
    vm->exact_holes = wire_number(&request->message, TAG_EXACT_HOLES) != 0;
    warden->paused = !vm->config.boot;
    struct wait wait = wait_for(WARDEN_TRANSFER_TIMEOUT_MS);
    bool started = (vm->config.boot ? boot_under_lease : vm->driver->restore)(vm, wait, err) &&
                   taps_await_running(wait_for(WARDEN_CALL_TIMEOUT_MS), err);
    fd_drop(&vm->files.fd[VM_FILE_SNAPSHOT]);
    /* Other VMs may map it, so this must go before the guest has run. */
    fd_drop(&vm->files.fd[VM_FILE_MERGE_TARGET]);
    fd_drop(&vm->files.fd[VM_FILE_OUTLINE]);

    /* A VMM that gives up says why on its console, not on its control socket. */
    struct error still_running;
    if (!started && err->kind != ERR_PRECONDITION && err->kind != ERR_UNUSABLE &&
        wait_fd(vm->process, POLLIN, wait_for(EXIT_GRACE_MS), &still_running))
        explain_exit(warden, err);
    return started;
}

static bool set_paused(struct warden *warden, bool paused, struct error *err)
{
    const struct vmm_driver *driver = warden->vm->driver;
    if (brake_lease_has_ended()) {
        warden->paused = paused;
        warden->deferred = !paused || brake_is_armed();
        return true;
    }
    if (!paused)
        brake_set_armed(true);
    if (!(paused ? driver->pause : driver->resume)(warden->vm, wait_for(WARDEN_CALL_TIMEOUT_MS),
                                                   err))
        return false;
    brake_set_armed(!paused);
    warden->paused = paused;
    warden->deferred = false;
    return true;
}

static bool save(struct warden *warden, struct wire_packet *request, struct error *err)
{
    autoclose_files struct vm_files files = vm_files_none();
    if (!warden->paused)
        return fail(err, ERR_CONFLICT, "the VM is not paused");
    if (warden->deferred && !set_paused(warden, true, err))
        return false;
    if (warden->deferred)
        return fail(err, ERR_UNAVAILABLE, "the worker's lease has ended");
    return vm_files_take(request, &files, err) &&
           warden->vm->driver->save(warden->vm, files.fd[VM_FILE_SNAPSHOT],
                                    wait_for(WARDEN_TRANSFER_TIMEOUT_MS), err);
}

static bool perform(struct warden *warden, struct wire_packet *request, struct passed_fds *result,
                    struct error *err)
{
    switch (request->message.type) {
    case WARDEN_KEEP:
        fd_drop(&warden->vm->files.fd[VM_FILE_TETHER]);
        return true;
    case WARDEN_STATUS:
        return true;
    case WARDEN_PAUSE:
        return set_paused(warden, true, err);
    case WARDEN_RESUME:
        return set_paused(warden, false, err);
    case WARDEN_SAVE:
        return save(warden, request, err);
    case WARDEN_DIAL:
        return dial(result, err);
    default:
        return fail(err, ERR_UNSUPPORTED,
                    "this sandbox's warden is too old for that: suspend and "
                    "wake the sandbox to replace it");
    }
}

static void reply(const struct warden *warden, int connection, const struct error *problem,
                  const struct passed_fds *result)
{
    autobuf struct buf message = {0};
    if (problem) {
        wire_put_error(&message, problem);
    } else {
        size_t frame = wire_begin(&message, WIRE_OK);
        wire_put_number(&message, TAG_VERSION, WARDEN_PROTOCOL);
        wire_put_number(&message, TAG_PAUSED, warden->paused);
        wire_end(&message, frame);
    }
    struct error caller_left;
    IGNORE(io_send_packet(connection, buf_slice(&message), result, wait_for(0), &caller_left));
}

static void serve_start(struct warden *warden)
{
    int tether = warden->vm->files.fd[VM_FILE_TETHER];
    autopacket struct wire_packet request = {0};
    struct error err;
    bool started = wire_receive(tether, &request, wait_for(WARDEN_TRANSFER_TIMEOUT_MS), &err) &&
                   start(warden, &request, &err);
    reply(warden, tether, started ? NULL : &err, NULL);
    if (!started)
        quit(&err);
}

static void serve_connection(struct warden *warden)
{
    autoclose int connection =
        accept4(warden->vm->files.fd[VM_FILE_LISTENER], NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    autopacket struct wire_packet request = {0};
    autoclose_passed struct passed_fds result = {0};
    struct error err;
    if (connection >= 0 && wire_receive(connection, &request, wait_for(REQUEST_TIMEOUT_MS), &err))
        reply(warden, connection, perform(warden, &request, &result, &err) ? NULL : &err, &result);
}

/* Lets a VM that met a full disk try again, if that is due. Returns the wait until it next is. */
static struct wait retry_stalled(struct warden *warden)
{
    struct vm *vm = warden->vm;
    struct error dying;
    if (vm->stalled_at && clock_steady_ms() >= vm->stalled_at + STALL_RETRY_MS) {
        vm->stalled_at = 0;
        IGNORE(warden->paused || set_paused(warden, false, &dying));
    }
    return wait_until(vm->stalled_at ? vm->stalled_at + STALL_RETRY_MS : WAIT_NO_DEADLINE, -1);
}

/* Likewise for a pause or a resume that waits for the lease. */
static struct wait retry_deferred(struct warden *warden, struct wait wait)
{
    struct error dying;
    IGNORE(!warden->deferred || set_paused(warden, warden->paused, &dying));
    return warden->deferred ? wait_within(wait, BRAKE_POLL_MS) : wait;
}

_Noreturn void warden_run(struct vm *vm, int console)
{
    struct warden warden = {.vm = vm, .console = console};
    serve_start(&warden);
    for (;;) {
        struct wait wait = retry_deferred(&warden, retry_stalled(&warden));
        struct pollfd watched[] = {
            {.fd = warden.console, .events = POLLIN},
            {.fd = vm->process, .events = POLLIN},
            {.fd = vm->files.fd[VM_FILE_LISTENER], .events = POLLIN},
            {.fd = vm->files.fd[VM_FILE_TETHER], .events = POLLIN},
            {.fd = vm->driver->drop_events ? vm->control : -1, .events = POLLIN},
        };
        struct error err;
        if (!wait_any(watched, COUNT_OF(watched), wait, &err) && err.kind != ERR_TIMEOUT)
            quit(&err);
        if (watched[0].revents)
            read_console(&warden);
        if (watched[1].revents) {
            explain_exit(&warden, &err);
            quit(&err);
        }
        if (watched[3].revents)
            _exit(0);
        if (watched[4].revents && vm->driver->drop_events)
            vm->driver->drop_events(vm);
        if (watched[2].revents)
            serve_connection(&warden);
    }
}
