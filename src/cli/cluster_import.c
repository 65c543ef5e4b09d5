#include "cli/cluster_import.h"

#include "cli/cli.h"
#include "cli/cluster_access.h"
#include "cli/config.h"
#include "cli/interrupt.h"
#include "cli/serve_member.h"
#include "cli/serve_state.h"
#include "control/cluster/import.h"
#include "node/jail/privilege.h"

#include <stdio.h>

static void tell(const char *news)
{
    cli_say("%s", news);
}

/* The server's user wrote all that is in there, so we read it with no more than its rights. */
static bool open_source(const char *path, struct state *state, struct error *err)
{
    if (!state_open_stopped(path, state, err))
        return err->sys == EACCES && geteuid() != 0 ? fail_wrap(err, "try sudo") : false;
    if (file_exists(state->data, MEMBER_FILE) || !file_exists(state->data, STATE_DATABASE_FILE))
        return fail(err, ERR_PRECONDITION, "%s is not the state folder of a single machine", path);
    return geteuid() != 0 || state->uid == 0 || privilege_drop(state->uid, state->gid, err);
}

static bool copy_file(int from_folder, int to_folder, const char *name, struct error *err)
{
    autoclose int from = -1;
    autoclose int to = -1;
    if (!file_open(from_folder, name, O_RDONLY | O_NOFOLLOW, &from, err))
        return err->sys == ENOENT;
    return file_create(to_folder, name, 0600, &to, err) && file_copy(from, to, err);
}

/* Even to read a database SQLite writes beside it, and this one may need a migration. */
static bool copy_records(int data, const char *scratch, struct error *err)
{
    autoclose int folder = -1;
    return (file_open(AT_FDCWD, scratch, O_RDONLY | O_DIRECTORY, &folder, err) &&
            copy_file(data, folder, STATE_DATABASE_FILE, err) &&
            copy_file(data, folder, STATE_DATABASE_FILE "-wal", err)) ||
           fail_wrap(err, "copy the machine's database to %s", scratch);
}

static bool import(const char *path, const struct cluster_access *access,
                   struct import_totals *totals, struct error *err)
{
    autostate struct state state = STATE_CLOSED;
    if (!open_source(path, &state, err) || !interrupts_catch(err))
        return false;
    cluster_access_restore_logins(access);
    const char *chosen = getenv("TMPDIR");
    bool usable = chosen && faccessat(AT_FDCWD, chosen, W_OK | X_OK, 0) == 0;
    autofree char *scratch = must_format("%s/airlock-import-XXXXXX", usable ? chosen : "/var/tmp");
    if (!mkdtemp(scratch))
        return fail_errno(err, "make a folder in $TMPDIR or /var/tmp");
    autofree char *records = must_format("%s/" STATE_DATABASE_FILE, scratch);
    const struct import_options options = {.data_folder = state.data,
                                           .records_path = records,
                                           .database = access->database,
                                           .blobs = access->blobs,
                                           .join_token = access->join_token,
                                           .wait = wait_until_canceled(interrupts_fd()),
                                           .tell = tell};
    bool imported = copy_records(state.data, scratch, err) && cluster_import(&options, totals, err);
    struct error leftover;
    if (!file_remove_tree(AT_FDCWD, scratch, &leftover))
        cli_say("%s", leftover.text);
    return imported;
}

int cluster_import_main(int argc, char **argv)
{
    const char *state = NULL;
    struct cluster_access_flags flags = {0};
    const struct cli_option options[] = {
        {"state", 0, "DIR", "the machine's state folder (default " CLI_DEFAULT_STATE ")",
         .text = &state},
        CLUSTER_ACCESS_OPTIONS(&flags),
    };
    const struct cli_syntax syntax = {
        .command = "cluster import",
        .about = "Copy all that a stopped single machine holds into a new cluster, before any\n"
                 "member starts. Its sandboxes must be suspended or stopped. The machine is left\n"
                 "as it is. After an interruption, run this again.",
        .examples = "sudo -E airlock cluster import --blobs s3://airlock --join-token-file token",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;

    autoaccess struct cluster_access access = {0};
    struct import_totals totals = {0};
    struct error err = {0};
    if (!cluster_access_read(&flags, &access, &err) ||
        !cluster_access_require(&access, NEEDS_ALL, &err))
        return cli_misused(&syntax, err.text);
    autofree char *folder = NULL;
    if (!config_find_state(state, &folder, &err) || !import(folder, &access, &totals, &err))
        return interrupts_exit_status(&err, CLI_EXIT_FAILURE);
    printf("imported %lu records, %lu blobs, and the machines of %lu sandboxes and %lu "
           "checkpoints\n",
           totals.records, totals.blobs, totals.sandboxes, totals.checkpoints);
    return 0;
}
