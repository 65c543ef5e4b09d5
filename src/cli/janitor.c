#include "cli/janitor.h"

#include "cli/interrupt.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

static void withdraw(void)
{
    interrupts_ignore();
    setsid();
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
}

bool janitor_hire(struct janitor *out, void (*work)(int lifeline, void *context), void *context,
                  struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "create a pipe");
    autoclose int reading = ends[0], writing = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(err, "fork");
    if (pid == 0) {
        fd_drop(&writing);
        withdraw();
        work(reading, context);
        _exit(0);
    }
    *out = (struct janitor){pid, fd_move(&writing)};
    return true;
}

void janitor_dismiss(struct janitor *janitor)
{
    if (!janitor->pid)
        return;
    kill(janitor->pid, SIGKILL);
    while (waitpid(janitor->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    fd_drop(&janitor->lifeline);
    janitor->pid = 0;
}
