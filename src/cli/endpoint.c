#include "cli/endpoint.h"
#include "cli/cluster_access.h"

#include "base/file.h"
#include "base/io.h"
#include "base/json.h"
#include "base/program.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/config.h"
#include "cli/interrupt.h"
#include "cli/saved_login.h"
#include "cli/transport.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/socket.h>

enum {
    APPEAR_WAIT_MS = 5 * 1000,
    APPEAR_RETRY_MS = 50,
    SILENT_WAIT_MS = 3 * 1000,
    GLANCE_WAIT_MS = 1000,
    READY_WAIT_MS = 30 * 60 * 1000, /* a first start makes the stock template */
    ANSWER_MAX_SIZE = 4 * KIB,
};

void endpoint_free(struct endpoint *endpoint)
{
    free(endpoint->url);
    free(endpoint->data_url);
    free(endpoint->token);
    free(endpoint->state);
    free(endpoint->public_url);
    free(endpoint->public_data_url);
    *endpoint = (struct endpoint){0};
}

static char *copy_text(const char *text)
{
    return text ? must_strdup(text) : NULL;
}

struct endpoint endpoint_copy(const struct endpoint *endpoint)
{
    struct endpoint copy = *endpoint;
    copy.url = copy_text(endpoint->url);
    copy.data_url = copy_text(endpoint->data_url);
    copy.token = copy_text(endpoint->token);
    copy.state = copy_text(endpoint->state);
    copy.public_url = copy_text(endpoint->public_url);
    copy.public_data_url = copy_text(endpoint->public_data_url);
    return copy;
}

/* Values pick up a CR or a space when they are pasted. NULL if nothing is left. */
static char *trim(const char *value)
{
    while (value && isspace((uint8_t)*value))
        value++;
    size_t size = value ? strlen(value) : 0;
    while (size && isspace((uint8_t)value[size - 1]))
        size--;
    return size ? must_strndup(value, size) : NULL;
}

static char *read_variable(const char *name)
{
    return trim(getenv(name));
}

static void cut_suffix(char *text, const char *suffix)
{
    size_t size = strlen(text), cut = strlen(suffix);
    while (size > cut && strncmp(text + size - cut, suffix, cut) == 0)
        text[size -= cut] = '\0';
}

static char *tidy_url(const char *text)
{
    autofree char *url = trim(text);
    if (!url)
        return NULL;
    cut_suffix(url, "/");
    cut_suffix(url, "/v1");
    return must_format("%s%s", strstr(url, "://") ? "" : "http://", url);
}

static char *read_url(const char *name)
{
    return tidy_url(getenv(name));
}

static bool complete_from_environment(struct endpoint *out, struct error *err)
{
    out->from_environment = true;
    out->token = read_variable("AIRLOCK_TOKEN");
    if (!out->token)
        return fail(err, ERR_INVALID, "AIRLOCK_URL is set, so AIRLOCK_TOKEN must be too");
    for (const char *at = out->token; *at; at++)
        if (!isgraph((uint8_t)*at))
            return fail(err, ERR_INVALID, "AIRLOCK_TOKEN holds a character that no token has");
    /* These may be left over from another server, which must not see our attach tokens. */
    autofree char *api_url = read_url("SPACE_API_URL");
    if (api_url && text_equal(api_url, out->url))
        out->data_url = read_url("SPACE_DATA_PLANE_URL");
    return true;
}

static bool no_server(const char *state, struct error *err)
{
    return fail(err, ERR_NOT_FOUND,
                "no server is running in %s. Start one with 'sudo airlock serve', or set "
                "AIRLOCK_URL and AIRLOCK_TOKEN, or use 'airlock login URL'",
                state);
}

static bool connect_local(const char *state, int *out, struct error *err)
{
    /* By way of the descriptor, because a socket's path can be only 107 bytes long. */
    autoclose int folder = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autofree char *path = must_format("/proc/self/fd/%d/" CLI_LOCAL_SOCKET, folder);
    if (folder < 0)
        error_set_errno(err, "open %s", state);
    else if (unix_connect(path, SOCK_STREAM, out, err))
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
    struct wait wait = wait_within(wait_until_canceled(interrupts_fd()), timeout_ms);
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

static bool fetch_answer(const char *state, int64_t timeout_ms, json_t **out, struct error *err)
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

/* With the server's own address and key, we need neither DNS nor its certificate's authority. */
static void take_local_route(const json_t *answer, struct endpoint *out)
{
    const char *url = json_text_at(answer, "local_url");
    const char *data_url = json_text_at(answer, "local_data_url");
    free(out->url);
    free(out->data_url);
    out->url = must_strdup(url ? url : json_text_at(answer, "url"));
    out->data_url = must_strdup(data_url ? data_url : json_text_at(answer, "data_url"));
    transport_pin_key(json_text_at(answer, "key_pin"));
}

static bool ask_local(const char *state, struct endpoint *out, struct error *err)
{
    json_auto_t *answer = NULL;
    if (!fetch_answer(state, READY_WAIT_MS, &answer, err))
        return false;
    *out = (struct endpoint){.token = must_strdup(json_text_at(answer, "token")),
                             .state = must_strdup(state),
                             .public_url = must_strdup(json_text_at(answer, "url")),
                             .public_data_url = must_strdup(json_text_at(answer, "data_url"))};
    take_local_route(answer, out);
    return true;
}

/* So that `eval "$(airlock env)"` takes nothing away from the CLI on a server's own host. */
static void recognise_local(struct endpoint *endpoint)
{
    json_auto_t *answer = NULL;
    autofree char *state = NULL;
    struct error ignored = {0};
    if (strncasecmp(endpoint->url, "https:", strlen("https:")) == 0 &&
        config_find_state(NULL, &state, &ignored) &&
        fetch_answer(state, GLANCE_WAIT_MS, &answer, &ignored) &&
        strcasecmp(json_text_at(answer, "url"), endpoint->url) == 0) {
        endpoint->public_url = must_strdup(endpoint->url);
        take_local_route(answer, endpoint);
    }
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

/* Without `state`, the server takes its folder from the configuration, which we may not read. */
static bool start_server(const char *state, bool unattended, struct error *err)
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

/* Each call looks for the folder anew, since a server that starts may name another. */
static bool ask_configured(const char *state_option, struct endpoint *out, bool *absent,
                           struct error *err)
{
    autofree char *state = NULL;
    bool found = config_find_state(state_option, &state, err) && ask_local(state, out, err);
    *absent = !found && state && err->kind == ERR_NOT_FOUND;
    return found;
}

bool endpoint_find_local(const char *state_option, enum if_absent if_absent, struct endpoint *out,
                         struct error *err)
{
    bool absent = false;
    struct wait patience = wait_for(APPEAR_WAIT_MS);
    struct error impatience = {0};
    while (!ask_configured(state_option, out, &absent, err)) {
        if (!absent || if_absent == IF_ABSENT_FAIL)
            return false;
        if (if_absent != IF_ABSENT_WAIT)
            return start_server(config_chosen_state(state_option),
                                if_absent == IF_ABSENT_START_UNATTENDED, err) &&
                   ask_configured(state_option, out, &absent, err);
        if (!wait_sleep(APPEAR_RETRY_MS, patience, &impatience))
            return false;
    }
    return true;
}

const char *endpoint_overriding_variable(void)
{
    autofree char *url = read_variable("AIRLOCK_URL");
    autofree char *state = read_variable("AIRLOCK_STATE");
    if (url)
        return "AIRLOCK_URL";
    return state ? "AIRLOCK_STATE" : NULL;
}

bool endpoint_find_saved(enum if_absent if_absent, struct endpoint *out, bool *found,
                         struct error *err)
{
    json_auto_t *login = NULL;
    if (!saved_login_read(&login, err))
        return false;
    *found = login != NULL;
    if (!login)
        return true;
    /* A local server may have to be started, and may then have other ports. */
    const char *state = json_text_at(login, "state");
    if (!state) {
        out->url = must_strdup(json_text_at(login, "url"));
        recognise_local(out);
    } else if (!endpoint_find_local(state, if_absent, out, err)) {
        return false;
    }
    free(out->token);
    out->token = must_strdup(json_text_at(login, "token"));
    out->from_login = true;
    return true;
}

bool endpoint_find_anonymous(const char *url, const char *state_option, struct endpoint *out,
                             struct error *err)
{
    if (url && !(out->url = tidy_url(url)))
        return fail(err, ERR_INVALID, "the URL is empty");
    if (out->url || (!state_option && (out->url = read_url("AIRLOCK_URL"))))
        recognise_local(out);
    else if (!endpoint_find(state_option, IF_ABSENT_FAIL, out, err))
        return false;
    free(pointer_move((void *)&out->token));
    out->from_login = false;
    return true;
}

bool endpoint_find(const char *state_option, enum if_absent if_absent, struct endpoint *out,
                   struct error *err)
{
    bool saved = false;
    if (!state_option && !endpoint_overriding_variable() &&
        !endpoint_find_saved(if_absent, out, &saved, err))
        return false;
    if (saved)
        return true;
    if (state_option || !(out->url = read_url("AIRLOCK_URL")))
        return endpoint_find_local(state_option, if_absent, out, err);
    if (!complete_from_environment(out, err))
        return false;
    recognise_local(out);
    return true;
}

bool endpoint_renew(struct endpoint *endpoint, struct error *err)
{
    struct endpoint renewed = {0};
    if (!endpoint->state)
        return true;
    if (!ask_local(endpoint->state, &renewed, err))
        return false;
    if (endpoint->from_login) {
        free(renewed.token);
        renewed.token = pointer_move((void *)&endpoint->token);
        renewed.from_login = true;
    }
    endpoint_free(endpoint);
    *endpoint = renewed;
    return true;
}
