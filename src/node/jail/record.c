#include "node/jail/record.h"

#include "base/file.h"
#include "base/text.h"
#include "base/wait.h"

#include <sys/pidfd.h>

enum {
    RECORD_MAX_SIZE = 4 * KIB,
    STAT_START_TIME_FIELD = 22,
};

/* Names one process for all time, which a pid alone does not: "pid start-time boot-id\n". */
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

static size_t line_offset(const struct buf *record, enum role role)
{
    return role == ROLE_WARDEN ? 0 : MIN_OF(strcspn(buf_text(record), "\n") + 1, record->size);
}

bool record_write(int records, const char *machine_id, enum role role, pid_t pid, struct error *err)
{
    autobuf struct buf record = {0};
    autobuf struct buf line = {0};
    autoclose int fd = -1;
    /* A gateway's line is written in place, so that the warden's is never lost. */
    bool opened = role == ROLE_WARDEN
                      ? file_create(records, machine_id, 0644, &fd, err)
                      : file_read(records, machine_id, RECORD_MAX_SIZE, &record, err) &&
                            file_open(records, machine_id, O_WRONLY, &fd, err);
    size_t offset = line_offset(&record, role);
    return opened && describe_process(pid, &line, err) &&
           file_write_at(fd, line.data, line.size, (off_t)offset, err) &&
           (ftruncate(fd, (off_t)(offset + line.size)) == 0 || fail_errno(err, "truncate"));
}

bool record_find(int records, const char *machine_id, enum role role, int *out, struct error *err)
{
    autobuf struct buf record = {0};
    autobuf struct buf present = {0};
    *out = -1;
    if (!file_read(records, machine_id, RECORD_MAX_SIZE, &record, err))
        return err->sys == ENOENT;
    const char *line = buf_text(&record) + line_offset(&record, role);
    pid_t pid = (pid_t)strtol(line, NULL, 10);
    autoclose int process = pidfd_open(pid, 0);
    if (process < 0)
        return errno == ESRCH || errno == EINVAL || errno == ENOENT ||
               fail_errno(err, "pidfd_open");
    struct error ended;
    if (describe_process(pid, &present, &ended) && text_starts(line, buf_text(&present)) &&
        !wait_fd(process, POLLIN, wait_for(0), &ended))
        *out = fd_move(&process);
    return true;
}

bool record_warden_pid(int records, const char *machine_id, pid_t *out, struct error *err)
{
    autobuf struct buf record = {0};
    if (!file_read(records, machine_id, RECORD_MAX_SIZE, &record, err))
        return false;
    *out = (pid_t)strtol(buf_text(&record), NULL, 10);
    return true;
}
