#include "cli/local_server.h"

#include "base/io.h"
#include "base/program.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/cluster_access.h"
#include "cli/config.h"
#include "cli/interrupt.h"
#include "cli/serve_state.h"

enum {
    SILENT_WAIT_MS = 3 * 1000,
    ANSWER_MAX_SIZE = 4 * KIB,
};

static bool no_server(const char *state, struct error *err)
{
    return fail(err, ERR_NOT_FOUND,
                "no server is running in %s. Start one with 'sudo airlock serve', or set "
                "AIRLOCK_URL and AIRLOCK_TOKEN, or use 'airlock login URL'",
                state);
}

static bool connect_local(const char *state, int *out, struct error *err)
{
    if (state_connect(state, out, err))
        return true;
    if (err->sys == ENOENT || err->sys == ECONNREFUSED)
        return no_server(state, err);
    if (err->sys == EACCES)
        return fail(err, ERR_DENIED, "this user may not use the server in %s: try sudo", state);
    return false;
}

static bool read_answer(int fd, const char *state, int64_t timeout_ms, struct buf *out,
                        struct error *err)
{
    struct wait wait = wait_interruptibly(timeout_ms);
    if (timeout_ms > SILENT_WAIT_MS &&
        !wait_fd(fd, POLLIN, wait_within(wait, SILENT_WAIT_MS), err) && err->kind == ERR_TIMEOUT)
        cli_say("waiting for the server in %s to start", state);
    while (!strchr(buf_text(out), '\n') && out->size < ANSWER_MAX_SIZE) {
        size_t got = 0;
        bool ok = io_read_some(fd, buf_reserve(out, KIB), KIB, &got, wait, err);
        if (!ok && err->kind != ERR_CLOSED)
            return fail_wrap(err, "ask the server in %s", state);
        if (!got)
            return no_server(state, err);
        buf_commit(out, got);
    }
    return true;
}

bool local_server_ask(const char *state, int64_t timeout_ms, json_t **out, struct error *err)
{
    autoclose int fd = -1;
    autobuf struct buf line = {0};
    if (!connect_local(state, &fd, err) || !read_answer(fd, state, timeout_ms, &line, err) ||
        !json_parse(buf_slice(&line), out, err))
        return false;
    const char *refusal = json_text_at(*out, "error");
    if (refusal)
        return fail(err, ERR_DENIED, "%s", refusal);
    return (json_text_at(*out, "url") && json_text_at(*out, "data_url") &&
            json_text_at(*out, "token")) ||
           fail(err, ERR_PROTOCOL, "the server in %s gave no address and token", state);
}

static void add_setting(struct names *words, const char *name, const char *value)
{
    autofree char *setting = must_format("%s=%s", name, value);
    if (!names_have(words, "env"))
        names_add(words, "env");
    names_add(words, setting);
}

/* sudo forgets the environment and has a PATH of its own, so the server's settings go by name. */
static void add_sudo(struct names *words, bool unattended)
{
    names_add(words, "sudo");
    if (unattended)
        names_add(words, "-n");
    const char *firecracker = getenv("AIRLOCK_FIRECRACKER");
    if (firecracker && *firecracker) {
        autofree char *path = program_find(firecracker);
        add_setting(words, "AIRLOCK_FIRECRACKER", path ? path : firecracker);
    }
    const char *const passed[] = {"AIRLOCK_CACHE", CONFIG_VARIABLE};
    for (size_t i = 0; i < COUNT_OF(passed); i++) {
        const char *value = getenv(passed[i]);
        if (value && *value)
            add_setting(words, passed[i], value);
    }
}

bool local_server_start(const char *state, bool unattended, struct error *err)
{
    const char *variable = cluster_access_variable();
    if (variable)
        return fail(err, ERR_PRECONDITION,
                    "no server runs here, and with %s set a new one would join that cluster: use "
                    "`airlock login URL`, or unset it",
                    variable);
    autofree char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return fail_errno(err, "find this program");
    bool root = geteuid() == 0;
    autonames struct names words = {0};
    if (!root)
        add_sudo(&words, unattended);
    const char *const serve[] = {self, "serve", "--detach", "--on-demand", "--state", state};
    for (size_t i = 0; i < COUNT_OF(serve) - (state ? 0 : 2); i++)
        names_add(&words, serve[i]);
    cli_say("starting a server%s%s%s", state ? " in " : "", state ? state : "",
            root ? "" : ", which needs root: running sudo");
    return program_run((const char *const *)words.name, NULL, wait_for(READY_WAIT_MS), err) ||
           fail_wrap(
               err, "start a server%s",
               unattended
                   ? " (try 'airlock run -- true' in a terminal, where sudo can ask for a password)"
                   : "");
}
