/* The commands that work on a cluster's database itself, and need no server. */
#include "base/clock.h"
#include "cli/cli.h"
#include "cli/cluster_access.h"
#include "cli/cluster_import.h"
#include "cli/group.h"
#include "cli/output.h"
#include "cli/quantity.h"
#include "store/cleanup_pause.h"
#include "store/imports.h"

#define NO_CLUSTER "no cluster has started on this database"

enum {
    PAUSE_MAX_DAYS = 30
};

static int finish(bool done, const struct error *err)
{
    if (done)
        return 0;
    cli_say("%s", err->text);
    return err->kind == ERR_INVALID ? CLI_EXIT_USAGE : CLI_EXIT_FAILURE;
}

static int token_main(int argc, char **argv)
{
    const struct cli_syntax syntax = {
        .command = "cluster token",
        .about = "Print a new join token, for a new cluster or for rotate-token. Every member\n"
                 "needs it. The database and the bucket are of no use without it, so keep a copy.",
        .examples = "(umask 077; airlock cluster token > join-token)",
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    char token[JOIN_TOKEN_SIZE];
    join_token_new(token);
    output_line(token);
    return 0;
}

static bool rotate(const struct cluster_access *access, const char *new_token, struct error *err)
{
    struct store *store = NULL;
    cluster_access_restore_logins(access);
    bool rotated = store_open(access->database, &store, err) &&
                   cluster_keys_reseal(store, access->join_token, new_token, err);
    store_close(store);
    return rotated || (err->kind == ERR_NOT_FOUND && fail(err, ERR_NOT_FOUND, NO_CLUSTER));
}

static int rotate_main(int argc, char **argv)
{
    struct cluster_access_flags flags = {0};
    const char *new_file = NULL;
    const struct cli_option options[] = {
        DATABASE_OPTION(&flags),
        JOIN_TOKEN_OPTION(&flags),
        {"new-token-file", 0, "FILE", "holds the token that replaces it", .text = &new_file},
    };
    const struct cli_syntax syntax = {
        .command = "cluster rotate-token",
        .about = "Seal the cluster's keys under another join token. Members that run go on, and\n"
                 "each needs the new token for its next start. The keys themselves stay the same.",
        .examples = "(umask 077; airlock cluster token > next-token)\n"
                    "airlock cluster rotate-token --join-token-file join-token \\\n"
                    "    --new-token-file next-token",
        .options = options,
        .option_count = COUNT_OF(options),
    };
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, NULL, &status))
        return status;
    /* One that we made up would be lost with our output, and the cluster with it. */
    if (!new_file)
        return cli_misused(&syntax, "--new-token-file is missing; `airlock cluster token` makes "
                                    "what it holds");

    autoaccess struct cluster_access access = {0};
    __attribute__((cleanup(secret_text_free))) char *new_token = NULL;
    struct error err = {0};
    bool rotated = cluster_access_read(&flags, &access, &err) &&
                   cluster_access_require(&access, NEEDS_KEYS, &err) &&
                   join_token_read("--new-token-file", new_file, &new_token, &err) &&
                   rotate(&access, new_token, &err);
    if (rotated)
        cli_say("the join token is now the one in %s; give it to every member", new_file);
    return finish(rotated, &err);
}

static bool record_pause(struct store *store, uint32_t seconds, struct error *err)
{
    bool is_cluster = false;
    autorollback struct transaction tx = {0};
    return store_begin(store, ACCESS_PROMISE, &tx, err) && store_has_orgs(&tx, &is_cluster, err) &&
           (is_cluster || fail(err, ERR_NOT_FOUND, NO_CLUSTER)) &&
           store_pause_cleanup(&tx, seconds ? clock_wall_ms() + seconds * (int64_t)1000 : 0, err) &&
           store_commit(&tx, err);
}

static bool pause_cleanup(const struct cluster_access *access, uint32_t seconds, struct error *err)
{
    struct store *store = NULL;
    cluster_access_restore_logins(access);
    bool paused = store_open(access->database, &store, err) && record_pause(store, seconds, err);
    store_close(store);
    return paused;
}

static int pause_cleanup_main(int argc, char **argv)
{
    struct cluster_access_flags flags = {0};
    const struct cli_option options[] = {DATABASE_OPTION(&flags)};
    const struct cli_syntax syntax = {
        .command = "cluster pause-cleanup",
        .operands = "DURATION",
        .about =
            "Have the cluster remove nothing from its bucket for this long, so that a copy of\n"
            "it has all that an earlier dump of the database names. 0 ends the pause.",
        .examples = "airlock cluster pause-cleanup 12h",
        .options = options,
        .option_count = COUNT_OF(options),
        .min_operands = 1,
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    uint32_t seconds = 0;
    struct error err = {0};
    if (!quantity_seconds(operands.item[0], &seconds) || seconds > PAUSE_MAX_DAYS * 24 * 60 * 60) {
        error_set(&err, ERR_INVALID, "a pause is a duration such as 12h, of at most %dd, not '%s'",
                  PAUSE_MAX_DAYS, operands.item[0]);
        return cli_misused(&syntax, err.text);
    }

    autoaccess struct cluster_access access = {0};
    return finish(cluster_access_read(&flags, &access, &err) &&
                      cluster_access_require(&access, NEEDS_DATABASE, &err) &&
                      pause_cleanup(&access, seconds, &err),
                  &err);
}

int cluster_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"token", token_main, "Print a new join token"},
        {"rotate-token", rotate_main, "Replace a cluster's join token"},
        {"import", cluster_import_main, "Move a single machine into a new cluster"},
        {"pause-cleanup", pause_cleanup_main, "Remove nothing from the bucket, during a backup"},
    };
    static const struct command_group group = {
        "cluster", "A cluster is API replicas and workers on one PostgreSQL and one S3 bucket.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
