/* The commands that work on a cluster's database itself, and need no server. */
#include "cli/cli.h"
#include "cli/cluster_access.h"
#include "cli/group.h"
#include "cli/output.h"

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
    return rotated || (err->kind == ERR_NOT_FOUND &&
                       fail(err, ERR_NOT_FOUND, "no cluster has started on this database"));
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
                   cluster_access_require(&access, false, &err) &&
                   join_token_read("--new-token-file", new_file, &new_token, &err) &&
                   rotate(&access, new_token, &err);
    if (rotated)
        cli_say("the join token is now the one in %s; give it to every member", new_file);
    return finish(rotated, &err);
}

int cluster_main(int argc, char **argv)
{
    static const struct subcommand subcommands[] = {
        {"token", token_main, "Print a new join token"},
        {"rotate-token", rotate_main, "Replace a cluster's join token"},
    };
    static const struct command_group group = {
        "cluster", "A cluster is API replicas and workers on one PostgreSQL and one S3 bucket.",
        subcommands, COUNT_OF(subcommands)};
    return group_main(&group, argc, argv);
}
