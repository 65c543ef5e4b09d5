#include "guest/spawn.h"

#include "base/text.h"
#include "guest/cgroup.h"
#include "guest/login_path.h"
#include "guest/split.h"

#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>

enum {
    STREAM_COUNT = 3,
    EXIT_NOT_STARTED = 127,
};

/* The standard streams, by their numbers. */
struct streams {
    int ours[STREAM_COUNT];
    int theirs[STREAM_COUNT]; /* a terminal is only the first */
};

static void streams_close(struct streams *streams)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        fd_drop(&streams->ours[i]);
        fd_drop(&streams->theirs[i]);
    }
}

/* As fail_errno, with the kind that tells a client whose fault it was. */
static bool refuse(struct error *err, const char *action, const char *object)
{
    error_set_errno(err, "cannot %s %s", action, object);
    switch (err->sys) {
    case ENOENT:
    case ENOTDIR:
        err->kind = ERR_NOT_FOUND;
        break;
    case EACCES:
    case EPERM:
        err->kind = ERR_DENIED;
        break;
    case EAGAIN:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
    case ENOSPC:
        err->kind = ERR_LIMIT;
        break;
    default:
        err->kind = ERR_INVALID;
    }
    return false;
}

static bool open_pipe(struct streams *streams, int number, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return refuse(err, "create", "a pipe");
    bool input = number == STDIN_FILENO;
    streams->ours[number] = ends[input];
    streams->theirs[number] = ends[!input];
    return fcntl(streams->ours[number], F_SETFL, O_NONBLOCK) == 0 ||
           refuse(err, "set up", "a pipe");
}

static bool open_terminal(struct streams *streams, const struct command *command, struct error *err)
{
    const struct winsize size = {.ws_row = command->rows, .ws_col = command->cols};
    int master = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    streams->ours[STDOUT_FILENO] = master;
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0)
        return refuse(err, "create", "a terminal");
    streams->ours[STDIN_FILENO] = fcntl(master, F_DUPFD_CLOEXEC, 0);
    streams->theirs[STDIN_FILENO] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    return (streams->ours[STDIN_FILENO] >= 0 && streams->theirs[STDIN_FILENO] >= 0) ||
           refuse(err, "open", "a terminal");
}

static bool open_streams(struct streams *streams, const struct command *command, struct error *err)
{
    if (command->cols)
        return open_terminal(streams, command, err);
    return (!command->open_stdin || open_pipe(streams, STDIN_FILENO, err)) &&
           open_pipe(streams, STDOUT_FILENO, err) && open_pipe(streams, STDERR_FILENO, err);
}

/* From here to run_child, all runs in the child. */

static bool adopt_streams(const struct streams *streams, bool terminal, int outcome,
                          struct error *err)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        int source = streams->theirs[terminal ? STDIN_FILENO : i];
        if (source < 0)
            source = open("/dev/null", O_RDONLY);
        if (source < 0 || dup2(source, i) < 0)
            return refuse(err, "open", "the standard streams");
    }
    /* Now, because what follows may be slow, and these keep other commands' pipes open. */
    close_range(STREAM_COUNT, (unsigned)outcome - 1, 0);
    close_range((unsigned)outcome + 1, ~0U, 0);
    return (setsid() >= 0 && (!terminal || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0)) ||
           refuse(err, "start", "a session");
}

static bool find_account(const struct command *command, struct account *out, struct error *err)
{
    autofree char *user = slice_text(command->user);
    struct account_files files = {0};
    account_files_read(&files);
    bool found = account_find(user, buf_slice(&files.passwd), buf_slice(&files.group), out, err);
    buf_free(&files.passwd);
    buf_free(&files.group);
    return found;
}

static bool become(const struct account *account, const struct streams *streams, struct error *err)
{
    /* Opening /dev/stdout checks who owns the pipe or terminal behind it. */
    for (int i = 0; account->uid && i < STREAM_COUNT; i++)
        if (streams->theirs[i] >= 0 && fchown(i, account->uid, (gid_t)-1) < 0)
            return refuse(err, "hand the standard streams to", account->name);
    return (setgroups(account->group_count, account->groups) == 0 && setgid(account->gid) == 0 &&
            setuid(account->uid) == 0) ||
           refuse(err, "become", account->name);
}

/* An image may name a working folder that it does not have. enter_folder reports a failure. */
static void make_folder(const struct command *command, const struct account *account)
{
    autofree char *folder = command_folder(command, account);
    struct error ignored;
    if (command->make_cwd && command->cwd.size && access(folder, F_OK) < 0)
        IGNORE(folder_make_all(folder, 0755, &ignored));
}

static bool enter_folder(const struct command *command, const struct account *account,
                         struct error *err)
{
    autofree char *folder = command_folder(command, account);
    /* Many accounts have no home. Their commands start in /, where the agent is. */
    return chdir(folder) == 0 || !command->cwd.size || refuse(err, "enter the folder", folder);
}

static bool execute(const char *path, char **argv, char **env, struct error *err)
{
    execve(path, argv, env);
    if (errno == ENOENT && access(path, F_OK) == 0)
        return fail(err, ERR_NOT_FOUND, "cannot run %s: its interpreter or loader is missing",
                    path);
    if (errno == ENOENT && text_equal(path, "/bin/sh"))
        return fail(err, ERR_NOT_FOUND, "cannot run %s: the image has no shell", path);
    return refuse(err, "run", path);
}

/* As execvp, but by the command's PATH, and never through a shell. */
static bool search_and_execute(char **argv, char **env, struct error *err)
{
    if (strchr(argv[0], '/'))
        return execute(argv[0], argv, env, err);
    environ = env;
    const char *search = getenv("PATH");
    struct slice folders = text_slice(search ? search : "");
    error_set(err, ERR_NOT_FOUND, "cannot run %s: there is no such program in PATH", argv[0]);
    while (folders.size) {
        autofree char *folder = slice_text(slice_cut(&folders, ':'));
        autofree char *path = must_format("%s/%s", *folder ? folder : ".", argv[0]);
        /* A failed execve costs far more than this. */
        if (access(path, F_OK) == 0 && !execute(path, argv, env, err) && err->kind != ERR_DENIED)
            break;
    }
    return false;
}

/* Returns only on failure. */
static bool run_child(const struct command *command, const struct streams *streams, int outcome,
                      struct error *err)
{
    autoaccount struct account account = {0};
    if (!adopt_streams(streams, command->cols != 0, outcome, err) ||
        !find_account(command, &account, err))
        return false;
    make_folder(command, &account);
    if (!become(&account, streams, err) || !enter_folder(command, &account, err))
        return false;
    autonames struct names variables = {0};
    command_environment(command, &account, &variables);
    login_path_add_variable(command, &variables);
    autofree char **argv = command_arguments(command);

    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return search_and_execute(argv, variables.name, err);
}

bool spawn(const struct command *command, int cgroup, struct spawned *out, struct error *err)
{
    __attribute__((cleanup(streams_close))) struct streams streams = {{-1, -1, -1}, {-1, -1, -1}};
    int ends[2];
    if (!open_streams(&streams, command, err))
        return false;
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return refuse(err, "create", "a pipe");
    autoclose int outcome = ends[0];
    autoclose int report = ends[1];

    pid_t pid = cgroup_fork(cgroup);
    if (pid < 0 && errno == EAGAIN)
        return fail(err, ERR_LIMIT, "the sandbox has too many processes to start another");
    if (pid < 0)
        return refuse(err, "create", "a process");
    if (pid == 0) {
        run_child(command, &streams, report, err);
        _exit(write(report, err, sizeof(*err)) < 0 ? EXIT_FAILURE : EXIT_NOT_STARTED);
    }
    *out = (struct spawned){.pid = pid,
                            .input = fd_move(&streams.ours[STDIN_FILENO]),
                            .output = fd_move(&streams.ours[STDOUT_FILENO]),
                            .errors = fd_move(&streams.ours[STDERR_FILENO]),
                            .outcome = fd_move(&outcome)};
    return true;
}

bool spawn_outcome(int outcome, struct error *err)
{
    if (read(outcome, err, sizeof(*err)) != sizeof(*err))
        return true;
    err->text[sizeof(err->text) - 1] = 0;
    return false;
}
