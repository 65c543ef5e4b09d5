/*
 * Saved memory that this host can no longer restore. The files belong to the server, which root
 * does not trust: a child that has become their owner reads them, and is not trusted either.
 */
#include "cli/doctor.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/serve_state.h"
#include "node/jail/privilege.h"
#include "node/layout.h"
#include "node/manifest.h"
#include "store/survey.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define CHECK "snapshots"

enum {
    NOTE_WAIT_MS = 10 * 1000,
    SURVEY_MAX_MS = 10 * 60 * 1000,
    LISTED_MAX = 10000,
    NOTES_FD = STDERR_FILENO + 1,
};

enum note_kind {
    NOTE_UNSAVED,
    NOTE_SANDBOX,
    NOTE_CHECKPOINT,
    NOTE_END,
};

/* What the child sends for each machine, and once more at the end. */
struct note {
    uint32_t kind;
    char id[ID_SIZE], name[SANDBOX_NAME_MAX + 1];
    char problem[ERROR_TEXT_SIZE]; /* "" if all is well */
};

static bool send_note(const struct note *note)
{
    struct error err;
    return io_write_all(NOTES_FD, note, sizeof(*note), wait_for(NOTE_WAIT_MS), &err);
}

static bool examine(void *host, const struct machine_holder *holder)
{
    const char *machine_id = holder->machine_id;
    struct note note = {NOTE_UNSAVED};
    if (!file_exists(AT_FDCWD, machine_path(machine_id, SNAPSHOT_FILE).text))
        return send_note(&note);
    note.kind = holder->is_checkpoint ? NOTE_CHECKPOINT : NOTE_SANDBOX;
    text_copy(note.id, sizeof(note.id), holder->id);
    text_copy(note.name, sizeof(note.name), holder->name);
    autoclose int folder = -1;
    struct manifest saved;
    struct error err;
    if (!file_open(AT_FDCWD, machine_path(machine_id, "").text, O_RDONLY | O_DIRECTORY, &folder,
                   &err) ||
        !manifest_read(folder, &saved, &err) || !manifest_check(&saved, host, &err))
        text_copy(note.problem, sizeof(note.problem), err.text);
    return send_note(&note);
}

static bool become_owner(int data, uid_t owner, struct error *err)
{
    if (fchdir(data) < 0 || setsid() < 0)
        return fail_errno(err, "enter " STATE_DATA_FOLDER);
    return geteuid() != 0 || privilege_drop(owner, SERVER_DEFAULT_UID, err);
}

static bool keep_only_notes(int notes)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < NOTES_FD; fd++)
        if (dup2(null, fd) < 0)
            return false;
    return dup2(notes, NOTES_FD) == NOTES_FD && close_range(NOTES_FD + 1, ~0U, 0) == 0;
}

/* The child keeps nothing of root's: no descriptor, no terminal and no privilege. */
static _Noreturn void survey(int data, uid_t owner, const struct vmm *vmm, int notes)
{
    struct manifest host = manifest_of_host(vmm, "", "");
    struct error err;
    struct note end = {NOTE_END};
    bool entered = become_owner(data, owner, &err);
    if (!keep_only_notes(notes))
        _exit(1);
    if (!entered || !store_survey_machines(STATE_DATABASE_FILE, examine, &host, &err))
        text_copy(end.problem, sizeof(end.problem), err.text);
    _exit(!send_note(&end));
}

static bool receive_note(int notes, struct wait wait, struct note *out, struct error *err)
{
    struct note raw;
    if (!io_read_all(notes, &raw, sizeof(raw), wait_within(wait, NOTE_WAIT_MS), err))
        return fail_wrap(err, "read the server's files");
    out->kind = raw.kind;
    text_printable(out->id, sizeof(out->id), raw.id, strnlen(raw.id, sizeof(raw.id)));
    text_printable(out->name, sizeof(out->name), raw.name, strnlen(raw.name, sizeof(raw.name)));
    text_printable(out->problem, sizeof(out->problem), raw.problem,
                   strnlen(raw.problem, sizeof(raw.problem)));
    return true;
}

static void report_lost(json_t *findings, const struct note *note)
{
    bool sandbox = note->kind == NOTE_SANDBOX;
    /* The advice is a command that root may paste. */
    const char *id = id_valid(note->id, SANDBOX_ID_PREFIX) ? note->id : "SANDBOX";
    autofree char *advice =
        sandbox ? must_format("`airlock start %s` boots it from its disk, without its memory", id)
                : must_strdup("its disk still serves: create from it with `restore_memory: false`, "
                              "or roll back with `memory: false`");
    doctor_report(findings, CHECK, VERDICT_WARNING, advice, "%s %s%s%s%s: %s",
                  sandbox ? "sandbox" : "checkpoint", note->id, note->name[0] ? " (" : "",
                  note->name, note->name[0] ? ")" : "", note->problem);
}

struct tally {
    size_t saved, lost;
};

static bool collect(json_t *findings, int notes, struct tally *tally, struct error *err)
{
    struct wait wait = wait_for(SURVEY_MAX_MS);
    struct note note;
    while (receive_note(notes, wait, &note, err)) {
        if (note.kind == NOTE_END)
            return !note.problem[0] || fail(err, ERR_SYSTEM, "%s", note.problem);
        if (clock_steady_ms() > wait.deadline_ms)
            return fail(err, ERR_TIMEOUT, "the server's records have no end");
        if (note.kind == NOTE_UNSAVED)
            continue;
        tally->saved++;
        if (note.problem[0] && tally->lost++ < LISTED_MAX)
            report_lost(findings, &note);
    }
    return false;
}

static bool run_survey(json_t *findings, int data, const struct vmm *vmm, struct tally *tally,
                       struct error *err)
{
    struct stat owner;
    int ends[2];
    if (fstat(data, &owner) < 0)
        return fail_errno(err, STATE_DATA_FOLDER);
    if (owner.st_uid == 0)
        return fail(err, ERR_DENIED,
                    "the folder " STATE_DATA_FOLDER " belongs to root, not the server");
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "create a pipe");
    autoclose int notes = ends[0];
    pid_t child = fork();
    if (child == 0)
        survey(data, owner.st_uid, vmm, ends[1]);
    close(ends[1]);
    if (child < 0)
        return fail_errno(err, "fork");
    bool complete = collect(findings, notes, tally, err);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return complete;
}

static bool open_data(const char *state, int *out, struct error *err)
{
    autofree char *path = must_format("%s/" STATE_DATA_FOLDER, state);
    struct stat database;
    return file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, out, err) &&
           (fstatat(*out, STATE_DATABASE_FILE, &database, AT_SYMLINK_NOFOLLOW) == 0 ||
            fail_errno(err, STATE_DATABASE_FILE));
}

void doctor_check_snapshots(json_t *findings, const char *state, const struct vmm *vmm)
{
    autoclose int data = -1;
    struct tally tally = {0};
    struct error err = {0};
    bool checked = open_data(state, &data, &err) ? run_survey(findings, data, vmm, &tally, &err)
                                                 : err.sys == ENOENT;
    if (!checked && err.sys == EACCES && geteuid() != 0)
        doctor_report(findings, CHECK, VERDICT_WARNING, "run `sudo airlock doctor`", "not checked");
    else if (!checked)
        doctor_report(findings, CHECK, VERDICT_WARNING,
                      "check the state folder; a server that cannot use it says why as it starts",
                      "not checked: %s", err.text);
    else if (tally.lost > LISTED_MAX)
        doctor_report(findings, CHECK, VERDICT_WARNING, "deal with those above, and ask again",
                      "%zu more cannot be restored", tally.lost - LISTED_MAX);
    else if (!tally.lost)
        doctor_report(findings, CHECK, VERDICT_OK, NULL,
                      "%zu with saved memory, and none that this VMM or CPU would refuse",
                      tally.saved);
}
