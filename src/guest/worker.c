#include "guest/worker.h"

#include "base/clock.h"
#include "base/text.h"
#include "guest/cgroup.h"
#include "guest/drafts.h"
#include "guest/paths.h"
#include "guest/split.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* The agent's side of a worker. */
struct supervision {
    struct child child;
    struct connection *connection; /* NULL once the host has left */
    struct draft *draft;
};

static void close_all_but(int one, int other)
{
    const int kept[] = {MIN_OF(one, other), MAX_OF(one, other)};
    int next = STDERR_FILENO + 1;
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        if (kept[i] > next)
            close_range((unsigned)next, (unsigned)kept[i] - 1, 0);
        next = MAX_OF(next, kept[i] + 1);
    }
    close_range((unsigned)next, ~0U, 0);
}

static bool fork_keeping(int kept_fd, int lent, pid_t *pid, struct error *err)
{
    autoclose int cgroup = -1;
    if (!cgroup_open_for_workers(&cgroup, err))
        return false;
    *pid = cgroup_fork(cgroup);
    if (*pid < 0)
        return fail(err, ERR_LIMIT, "the sandbox is out of processes or memory (errno %d)", errno);
    if (*pid == 0) {
        /* They would keep other connections, and the commands' pipes, open. */
        fd_drop(&cgroup);
        close_all_but(kept_fd, lent);
        signal(SIGPIPE, SIG_IGN);
    }
    return true;
}

bool worker_fork(int kept_fd, pid_t *pid, struct error *err)
{
    return fork_keeping(kept_fd, -1, pid, err);
}

/* The real uid stays root's, so the user can neither signal nor trace the worker. */
bool worker_become(struct worker *worker, const struct wire_message *request, struct error *err)
{
    autofree char *user = slice_text(wire_bytes(request, FILE_TAG_USER));
    struct account *account = &worker->account;
    account_files_read(&worker->names);
    if (!account_find(user, buf_slice(&worker->names.passwd), buf_slice(&worker->names.group),
                      account, err))
        return false;
    if (wire_number(request, FILE_TAG_PRIVILEGED) &&
        prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0)
        return fail_errno(err, "cannot keep root's rights");
    return (setgroups(account->group_count, account->groups) == 0 && setgid(account->gid) == 0 &&
            seteuid(account->uid) == 0) ||
           fail_errno(err, "cannot become %s", account->name);
}

void worker_privilege(const struct worker *worker, bool raised)
{
    int saved = errno;
    if (worker->account.uid && seteuid(raised ? 0 : worker->account.uid) < 0)
        abort();
    errno = saved;
}

bool worker_path(const struct worker *worker, const struct wire_message *request, uint16_t tag,
                 char **out, struct error *err)
{
    char path[GUEST_PATH_MAX_SIZE + 1];
    if (!wire_text(request, tag, path, sizeof(path)))
        return fail(err, ERR_INVALID, "the path is missing, malformed or too long");
    autofree char *workdir = slice_text(wire_bytes(request, FILE_TAG_WORKDIR));
    *out = path_resolve(path[0] ? path : workdir, worker->account.home);
    return true;
}

bool worker_flush(struct worker *worker, struct error *err)
{
    bool sent = io_write_all(worker->fd, worker->outbox.data, worker->outbox.size,
                             wait_until_canceled(-1), err);
    buf_clear(&worker->outbox);
    worker->spoke_at_ms = clock_steady_ms();
    return sent;
}

/* The kind that tells a client whose fault it was. */
static enum error_kind kind_of(const struct error *problem)
{
    switch (problem->sys) {
    case ENOENT:
        return ERR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERR_DENIED;
    case EEXIST:
    case ENOTEMPTY:
    case EBUSY:
    case ETXTBSY:
        return ERR_CONFLICT;
    case E2BIG:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
        return ERR_LIMIT;
    case 0:
    case EIO:
    case ENOSPC:
    case EDQUOT:
        return problem->kind;
    default:
        return ERR_INVALID;
    }
}

void worker_answer(struct worker *worker, const struct error *problem)
{
    struct buf *out = &worker->outbox;
    size_t start = wire_begin(out, problem ? WIRE_ERROR : WIRE_OK);
    wire_put_number(out, TAG_VERSION, AGENT_VERSION);
    if (problem) {
        wire_put_number(out, TAG_ERROR_KIND, kind_of(problem));
        wire_put_text(out, TAG_ERROR_TEXT, problem->text);
        wire_put_number(out, FILE_TAG_ERRNO, (uint64_t)problem->sys);
    }
    wire_end(out, start);
    struct error host_has_left;
    IGNORE(worker_flush(worker, &host_has_left));
}

static _Noreturn void work(struct worker *worker, const struct wire_message *request,
                           worker_job *job)
{
    struct error err;
    fcntl(worker->fd, F_SETFL, 0);
    umask(0);
    worker->spoke_at_ms = clock_steady_ms();
    bool done = worker_become(worker, request, &err) && job(worker, request, &err);
    worker_answer(worker, done ? NULL : &err);
    _exit(EXIT_SUCCESS);
}

/* Freeing a large file takes a while, so the agent does it only if no child can. */
static void remove_litter(const struct draft *draft)
{
    autofree char *path = must_strdup(draft->path);
    pid_t pid = -1;
    struct error no_child;
    if (worker_fork(-1, &pid, &no_child) && pid != 0)
        return;
    unlink(path);
    if (pid == 0)
        _exit(EXIT_SUCCESS);
}

static void worker_ended(struct child *child, int wait_status)
{
    (void)wait_status;
    struct supervision *supervision = OWNER_OF(child, struct supervision, child);
    if (supervision->draft->path[0])
        remove_litter(supervision->draft);
    drafts_release(supervision->draft);
    if (supervision->connection)
        connection_take_back(supervision->connection);
    free(supervision);
}

static void host_left(struct connection *connection)
{
    struct supervision *supervision = connection->context;
    supervision->connection = NULL;
    kill(supervision->child.pid, SIGKILL);
}

void worker_start(struct connection *connection, const struct wire_message *request,
                  worker_job *job)
{
    worker_start_with(connection, request, job, -1);
}

void worker_start_with(struct connection *connection, const struct wire_message *request,
                       worker_job *job, int lent)
{
    struct worker worker = {.fd = connection->watch.fd, .draft = drafts_claim()};
    struct error err;
    pid_t pid = 0;
    if (!worker.draft) {
        error_set(&err, ERR_LIMIT, "the guest is serving %d file requests already", DRAFTS_MAX);
        connection_answer(connection, &err);
        return;
    }
    if (!fork_keeping(worker.fd, lent, &pid, &err)) {
        drafts_release(worker.draft);
        connection_answer(connection, &err);
        return;
    }
    if (pid == 0)
        work(&worker, request, job);

    static const struct conversation supervising = {.closed = host_left};
    struct supervision *supervision = must_alloc(sizeof(*supervision));
    *supervision = (struct supervision){{pid, worker_ended}, connection, worker.draft};
    child_await(&supervision->child);
    connection->conversation = &supervising;
    connection->context = supervision;
    connection_lend(connection);
}
