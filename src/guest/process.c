#include "guest/process.h"

#include "base/clock.h"
#include "base/text.h"
#include "guest/cgroup.h"
#include "guest/sink.h"
#include "guest/spawn.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

enum {
    /* More than a terminal can hold; unlike a pipe, it cannot tell how much it does. */
    TERMINAL_BACKLOG_MAX_SIZE = 128 * KIB
};

static void process_free(struct process *process)
{
    for (size_t i = 0; i < COUNT_OF(process->outlets); i++)
        sink_take(&process->outlets[i].watch);
    output_free(&process->output);
    buf_free(&process->description);
    free(process->failure);
    free(process);
}

void process_release(struct process *process)
{
    if (--process->references == 0)
        process_free(process);
}

/* Returns how much it read. */
static size_t outlet_read(struct outlet *outlet, size_t max_size)
{
    static uint8_t data[OUTPUT_CHUNK_MAX_SIZE];
    ssize_t got = read(outlet->watch.fd, data, MIN_OF(max_size, sizeof(data)));
    if (got > 0)
        output_add(&outlet->process->output, outlet->type, (struct slice){data, (size_t)got});
    else if (got == 0 || errno != EAGAIN)
        watch_close(&outlet->watch);
    return got > 0 ? (size_t)got : 0;
}

/* Takes one step towards STATE_DONE. A background child may hold the pipes open for ever. */
static void drain(struct process *process)
{
    for (size_t i = 0; i < COUNT_OF(process->outlets); i++) {
        struct outlet *outlet = &process->outlets[i];
        size_t got = outlet->owed ? outlet_read(outlet, outlet->owed) : 0;
        outlet->owed = got ? outlet->owed - got : 0;
        if (got)
            return;
        sink_take(&outlet->watch);
    }
    process->state = STATE_DONE;
}

/* True if more output is wanted. With nobody reading, the process runs freely. */
static bool notify(struct process *process)
{
    bool has_reader = false, wanted = false;
    for (struct observer *each = process->observers; each; each = each->next) {
        each->changed(each);
        has_reader = has_reader || each->wants_output;
        wanted = wanted || (each->wants_output && each->wants_output(each));
    }
    return wanted || !has_reader;
}

void process_advance(struct process *process)
{
    bool wanted = false;
    while ((wanted = notify(process)) && process->state == STATE_DRAINING)
        drain(process);
    for (size_t i = 0; i < COUNT_OF(process->outlets); i++)
        watch_set(&process->outlets[i].watch,
                  wanted && process->state == STATE_RUNNING ? EPOLLIN : 0);
}

static void outlet_ready(struct watch *watch, uint32_t events)
{
    struct outlet *outlet = OWNER_OF(watch, struct outlet, watch);
    if (!(events & EPOLLIN) && !outlet->process->terminal)
        watch_close(watch);
    else if (outlet_read(outlet, SIZE_MAX))
        process_advance(outlet->process);
}

static void input_ready(struct watch *watch, uint32_t events)
{
    struct process *process = OWNER_OF(watch, struct process, input);
    watch_set(watch, 0);
    process->input_hung_up = (events & EPOLLHUP) != 0;
    process_advance(process);
    process->input_hung_up = false;
}

/* Must come last in a callback: `on_end` may drop the last reference. */
static void end(struct process *process, enum process_state state)
{
    process->state = state;
    timer_stop(&process->timeout);
    watch_close(&process->input);
    /* A warm-up is followed by a pause, so work put off now would slow the first real command. */
    if (!process->id[0] && !process->killed && !process->exit.out_of_memory)
        cgroup_recycle(process->cgroup);
    else
        cgroup_release(process->cgroup);
    process_advance(process);
    process->on_end(process);
}

/* False if the start failed, which may have freed the process. */
static bool settle_start(struct process *process)
{
    struct error err;
    bool started = spawn_outcome(process->outcome.fd, &err);
    watch_close(&process->outcome);
    if (started) {
        process->state = STATE_RUNNING;
        return true;
    }
    process->failure = must_alloc(sizeof(err));
    *process->failure = err;
    child_forget(&process->child);
    end(process, STATE_FAILED);
    return false;
}

static void outcome_ready(struct watch *watch, uint32_t events)
{
    (void)events;
    struct process *process = OWNER_OF(watch, struct process, outcome);
    if (settle_start(process))
        process_advance(process);
}

static size_t unread_size(const struct outlet *outlet)
{
    int size = 0;
    if (outlet->watch.fd < 0)
        return 0;
    if (outlet->process->terminal)
        return TERMINAL_BACKLOG_MAX_SIZE;
    return ioctl(outlet->watch.fd, FIONREAD, &size) == 0 ? (size_t)size : 0;
}

static void child_ended(struct child *child, int wait_status)
{
    struct process *process = OWNER_OF(child, struct process, child);
    if (process->state == STATE_STARTING && !settle_start(process))
        return;
    struct process_exit *exit = &process->exit;
    if (WIFEXITED(wait_status)) {
        exit->how = PROCESS_EXITED;
        exit->code = WEXITSTATUS(wait_status);
    } else {
        exit->how = PROCESS_SIGNALED;
        exit->signal = WTERMSIG(wait_status);
    }
    if (process->timed_out)
        exit->how = PROCESS_TIMED_OUT;
    exit->out_of_memory = cgroup_saw_oom_kill(process->cgroup);
    exit->ended_at_ms = clock_wall_ms();
    for (size_t i = 0; i < COUNT_OF(process->outlets); i++)
        process->outlets[i].owed = unread_size(&process->outlets[i]);
    end(process, STATE_DRAINING);
}

static bool is_alive(const struct process *process)
{
    return process->state == STATE_STARTING || process->state == STATE_RUNNING;
}

static void send_signal(struct process *process, int signal)
{
    if (signal == SIGKILL) {
        process->killed = true;
        cgroup_kill(process->cgroup);
    }
    /* Until it has started its session, the child leads no group. */
    if (is_alive(process) && kill(-process->child.pid, signal) < 0)
        kill(process->child.pid, signal);
}

static void timeout_expired(struct timer *timer)
{
    struct process *process = OWNER_OF(timer, struct process, timeout);
    process->timed_out = true;
    send_signal(process, SIGKILL);
}

static void describe(struct process *process, const struct command *command)
{
    struct buf *fields = &process->description;
    wire_put_text(fields, AGENT_TAG_PROCESS_ID, process->id);
    wire_put_number(fields, AGENT_TAG_PID, (uint64_t)process->child.pid);
    wire_put_bytes(fields, AGENT_TAG_ARGV, command->argv);
    wire_put_bytes(fields, AGENT_TAG_CWD, command->cwd);
    wire_put_bytes(fields, AGENT_TAG_USER, command->user);
    wire_put_bytes(fields, AGENT_TAG_LABEL, command->tag);
    wire_put_bytes(fields, AGENT_TAG_ENV, command->listed_env);
}

bool process_start(const char *id, const struct command *command,
                   void (*on_end)(struct process *process), struct process **out, struct error *err)
{
    uint64_t cgroup = 0;
    autoclose int cgroup_fd = -1;
    struct spawned spawned;
    if (!cgroup_claim(&cgroup, &cgroup_fd, err))
        return false;
    if (!spawn(command, cgroup_fd, &spawned, err)) {
        cgroup_release(cgroup);
        return false;
    }
    struct process *process = must_alloc(sizeof(*process));
    *process = (struct process){
        .terminal = command->cols != 0,
        .on_end = on_end,
        .references = 1,
        .child = {spawned.pid, child_ended},
        .cgroup = cgroup,
        .timeout = {timeout_expired},
        .outcome = {spawned.outcome, outcome_ready},
        .input = {spawned.input, input_ready},
        .outlets = {{{spawned.output, outlet_ready}, process, AGENT_STDOUT},
                    {{spawned.errors, outlet_ready}, process, AGENT_STDERR}},
    };
    text_copy(process->id, sizeof(process->id), id);
    describe(process, command);
    child_await(&process->child);
    watch_set(&process->outcome, EPOLLIN);
    if (command->timeout_ms)
        timer_start(&process->timeout, command->timeout_ms);
    *out = process;
    return true;
}

void process_observe(struct process *process, struct observer *observer)
{
    process->references++;
    observer->next = process->observers;
    process->observers = observer;
    process_advance(process);
}

void process_unobserve(struct process *process, struct observer *observer)
{
    struct observer **link = &process->observers;
    while (*link != observer)
        link = &(*link)->next;
    *link = observer->next;
    process_advance(process);
    process_release(process);
}

/* SIGPIPE is no concern: the kernel keeps it from PID 1. */
bool process_write(struct process *process, struct slice data, size_t *written, struct error *err)
{
    if (process->input.fd < 0)
        return fail(err, ERR_CONFLICT, "the process's stdin is not open");
    ssize_t count = data.size ? write(process->input.fd, data.data, data.size) : 0;
    if (count < 0 && (errno != EAGAIN || process->input_hung_up))
        return fail(err, ERR_CONFLICT, "the process has closed its stdin");
    *written = count < 0 ? 0 : (size_t)count;
    if (*written < data.size)
        watch_set(&process->input, EPOLLOUT);
    return true;
}

bool process_close_input(struct process *process, struct error *err)
{
    if (!process->terminal || process->input.fd < 0) {
        watch_close(&process->input);
        return true;
    }
    /* A terminal cannot be half closed, so type what a person would. */
    struct termios settings;
    return (tcgetattr(process->input.fd, &settings) == 0 &&
            write(process->input.fd, &settings.c_cc[VEOF], 1) == 1) ||
           fail_errno(err, "end the terminal's input");
}

bool process_resize(struct process *process, uint64_t cols, uint64_t rows, struct error *err)
{
    if (!process->terminal)
        return fail(err, ERR_INVALID, "the process has no terminal");
    if (!cols || !rows || cols > UINT16_MAX || rows > UINT16_MAX)
        return fail(err, ERR_INVALID, "a terminal has 1 to %d columns and rows", UINT16_MAX);
    const struct winsize size = {.ws_row = (uint16_t)rows, .ws_col = (uint16_t)cols};
    return !is_alive(process) || ioctl(process->input.fd, TIOCSWINSZ, &size) == 0 ||
           fail_errno(err, "resize the terminal");
}

bool process_kill(struct process *process, uint64_t signal, struct error *err)
{
    if (!signal || signal > PROCESS_SIGNAL_MAX)
        return fail(err, ERR_INVALID, "a signal is a number from 1 to %d", PROCESS_SIGNAL_MAX);
    send_signal(process, (int)signal);
    return true;
}

void process_put_exit(const struct process *process, struct buf *out)
{
    wire_put_number(out, AGENT_TAG_END, process->exit.how);
    wire_put_number(out, AGENT_TAG_CODE, (uint64_t)process->exit.code);
    wire_put_number(out, AGENT_TAG_SIGNAL, (uint64_t)process->exit.signal);
    wire_put_number(out, AGENT_TAG_OUT_OF_MEMORY, process->exit.out_of_memory);
    wire_put_number(out, AGENT_TAG_ENDED_AT_MS, (uint64_t)process->exit.ended_at_ms);
}
