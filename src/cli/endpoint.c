#include "cli/endpoint.h"

#include "base/text.h"
#include "cli/config.h"
#include "cli/lines.h"
#include "cli/local_server.h"
#include "cli/saved_login.h"
#include "cli/transport.h"

#include <ctype.h>
#include <strings.h>

enum {
    APPEAR_WAIT_MS = 5 * 1000,
    APPEAR_RETRY_MS = 50,
    GLANCE_WAIT_MS = 1000,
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

static char *read_variable(const char *name)
{
    return trimmed_copy(getenv(name));
}

static void cut_suffix(char *text, const char *suffix)
{
    size_t size = strlen(text), cut = strlen(suffix);
    while (size > cut && strncmp(text + size - cut, suffix, cut) == 0)
        text[size -= cut] = '\0';
}

static char *tidy_url(const char *text)
{
    autofree char *url = trimmed_copy(text);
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
    if (!local_server_ask(state, READY_WAIT_MS, &answer, err))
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
        local_server_ask(state, GLANCE_WAIT_MS, &answer, &ignored) &&
        strcasecmp(json_text_at(answer, "url"), endpoint->url) == 0) {
        endpoint->public_url = must_strdup(endpoint->url);
        take_local_route(answer, endpoint);
    }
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
            return local_server_start(config_chosen_state(state_option),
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
    autofree char *state = read_variable(STATE_VARIABLE);
    if (url)
        return "AIRLOCK_URL";
    return state ? STATE_VARIABLE : NULL;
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
