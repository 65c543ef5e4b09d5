/* The commands. Each takes argv from its own name on, and returns the exit status. */
#pragma once

#include "cli/options.h"

#define CLI_DEFAULT_STATE "/var/lib/airlock"
/* In the state folder. Answers one line of JSON: {"url", "data_url", "token"} or {"error"}. */
#define CLI_LOCAL_SOCKET "local.sock"

enum {
    CLI_EXIT_FAILURE = 1,
    CLI_EXIT_USAGE = 2,
    /* `run` and `exec` pass a command's status on, so they keep to these for themselves. */
    CLI_EXIT_OWN_FAILURE = 125,
    CLI_EXIT_CANNOT_RUN = 126,
    CLI_EXIT_NOT_FOUND = 127,
    CLI_EXIT_SIGNALED = 128, /* plus the signal's number */
};

/* Prints "airlock: ..." on standard error, as one line that is safe for a terminal. */
PRINTF_LIKE(1) void cli_say(const char *format, ...);
/* Says what went wrong, and returns CLI_EXIT_FAILURE. */
int cli_fail(const struct error *err);

/* SIGPIPE is ignored, and descriptors 0 to 2 are open, before any of these starts. */
int audit_main(int argc, char **argv);
int checkpoint_main(int argc, char **argv);
int cluster_main(int argc, char **argv);
int cp_main(int argc, char **argv);
int create_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int env_main(int argc, char **argv);
int exec_main(int argc, char **argv);
int fork_main(int argc, char **argv);
int inspect_main(int argc, char **argv);
int key_main(int argc, char **argv);
int kill_main(int argc, char **argv);
int console_main(int argc, char **argv);
int login_main(int argc, char **argv);
int logout_main(int argc, char **argv);
int logs_main(int argc, char **argv);
int ls_main(int argc, char **argv);
int mcp_main(int argc, char **argv);
int net_main(int argc, char **argv);
int node_main(int argc, char **argv);
int org_main(int argc, char **argv);
int pause_main(int argc, char **argv);
int pool_main(int argc, char **argv);
int port_forward_main(int argc, char **argv);
int rm_main(int argc, char **argv);
int rollback_main(int argc, char **argv);
int run_main(int argc, char **argv);
int secret_main(int argc, char **argv);
int serve_main(int argc, char **argv);
int setup_main(int argc, char **argv);
int shell_main(int argc, char **argv);
int start_main(int argc, char **argv);
int stats_main(int argc, char **argv);
int stop_main(int argc, char **argv);
int suspend_main(int argc, char **argv);
int template_main(int argc, char **argv);
int verify_main(int argc, char **argv);
int version_main(int argc, char **argv);
int wake_main(int argc, char **argv);
int whoami_main(int argc, char **argv);
