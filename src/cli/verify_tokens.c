/* Each token is shown where it must not work. The control is the right token at the same place. */
#include "cli/verify.h"

#include "base/text.h"
#include "cli/sandboxes.h"
#include "verify/report.h"

struct session {
    char *events, *token;
};

#define autosession __attribute__((cleanup(session_free)))

static void session_free(struct session *session)
{
    free(session->events);
    free(session->token);
}

static bool open_session(struct client *client, const char *sandbox_id, struct session *out,
                         struct error *err)
{
    autofree char *path = sandbox_path(sandbox_id, "/commands");
    json_auto_t *body = json_pack("{s[s]}", "command", "true"), *made = NULL;
    if (!client_call(client, &(struct call){"POST", path, body}, &made, err))
        return fail_wrap(err, "open a session");
    const json_t *attach = json_object_get(made, "attach");
    out->events = must_strdup(reply_text(attach, "events_url"));
    out->token = must_strdup(reply_text(attach, "token"));
    return true;
}

static bool status_of(const char *url, const char *path, const char *token, long *out,
                      struct error *err)
{
    autoclient struct client bearer = {.endpoint = {must_strdup(url), .token = must_strdup(token)}};
    autobuf struct buf reply = {0};
    return client_send(&bearer, &(struct call){"GET", path}, out, &reply, err);
}

bool verify_tokens(struct verification *run, json_t *reports, struct error *err)
{
    struct client *client = &run->client;
    autosession struct session own = {0}, second = {0}, foreign = {0};
    if (!open_session(client, run->subject.id, &own, err) ||
        !open_session(client, run->subject.id, &second, err) ||
        !open_session(client, run->control.id, &foreign, err))
        return false;
    const char *api = client->endpoint.url, *data = client->endpoint.data_url;
    const char *management = client->endpoint.token;
    const struct {
        const char *name, *url, *path, *wrong, *right;
        long refusal;
    } cases[] = {
        {"no token for sandboxes", api, "/v1/sandboxes", "", management, 401},
        {"an attach token for sandboxes", api, "/v1/sandboxes", own.token, management, 401},
        {"an attach token for secrets", api, "/v1/credential-references", own.token, management,
         401},
        {"no token for a session", data, own.events, "", own.token, 401},
        {"a management token for a session", data, own.events, management, own.token, 400},
        {"another session's token", data, second.events, own.token, second.token, 403},
        {"another sandbox's token", data, foreign.events, own.token, foreign.token, 403},
    };
    json_t *report = report_begin(reports, "tokens", "each token opens only what it was made for");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        long wrong = 0, right = 0;
        if (!status_of(cases[i].url, cases[i].path, cases[i].wrong, &wrong, err) ||
            !status_of(cases[i].url, cases[i].path, cases[i].right, &right, err))
            return fail_wrap(err, "try %s", cases[i].name);
        report_case(report, cases[i].name, wrong == cases[i].refusal, right == 200,
                    "status %ld, and %ld with the right token", wrong, right);
    }
    return true;
}
