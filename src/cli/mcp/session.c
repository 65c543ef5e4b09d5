#include "cli/mcp/session.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/mcp/network.h"
#include "cli/sandboxes.h"

#include <strings.h>

#define LABEL "mcp"
#define SUSPEND_AFTER "1h"
#define DELETE_AFTER "7d"

static void add_stage(json_t *stages, json_t *at, const char *action)
{
    json_array_append_new(stages, json_pack("{ss so ss}", "condition_set", "access_idle", "at", at,
                                            "action", action));
}

json_t *mcp_idle_policy(const struct mcp_settings *settings)
{
    const struct creation *creation = settings->creation;
    json_t *stages = json_array();
    if (!creation->idle_timeout.given) {
        add_stage(stages, json_string(SUSPEND_AFTER), "suspend");
        if (!settings->keep)
            add_stage(stages, json_string(DELETE_AFTER), "delete");
    } else if (creation->idle_timeout.seconds) {
        bool deletes = creation->idle_action && !strcasecmp(creation->idle_action, "delete");
        add_stage(stages, json_sprintf("%us", creation->idle_timeout.seconds),
                  deletes ? "delete" : "suspend");
    }
    return json_pack("{s{s{ss ss}} so}", "condition_sets", "access_idle", "kind", "inactivity",
                     "activity_source", "access", "stages", stages);
}

json_t *mcp_instructions(const struct mcp_settings *settings)
{
    const json_t *request = settings->creation->request;
    autobuf struct buf text = {0};
    buf_append_text(&text, "These tools work in a sandbox named \"" MCP_FIRST_NAME "\": a Linux VM "
                           "of its own, which cannot see the user's files. ");
    buf_printf(&text, "Relative paths start in %s. ",
               settings->folder ? settings->folder : "its user's home folder");
    if (!settings->keep)
        buf_printf(&text, "%s deleted when this server ends, so hand over what matters. ",
                   settings->attach_to ? "Its forks and checkpoints are" : "It is");
    if (settings->attach_to || settings->creation->profiles.count)
        buf_append_text(&text, "Call list_sandboxes to learn which hosts it may reach, and which "
                               "secrets it has.");
    else
        mcp_describe_policy(&text, json_object_get(request, "network_policy"));
    buf_append_text(&text, " Only " THE_PERSON " can change that: if you need a host that is "
                           "refused, ask them.");
    return json_repaired_string(buf_slice(&text));
}

struct chore {
    struct mcp_session *session;
    struct mcp_streams streams;
};

/* A byte says that the session has found its server: a later login must not lead us to another. */
static void clean_up_if_orphaned(int lifeline, void *context)
{
    struct chore *chore = context;
    struct mcp_session *session = chore->session;
    mcp_streams_close(&chore->streams);
    autoclient struct client client = {0};
    struct error ignored = {0};
    char byte = 0;
    while (read(lifeline, &byte, 1) == 1)
        IGNORE(endpoint_find(session->settings->state, IF_ABSENT_WAIT, &client.endpoint, &ignored));
    if (holdings_any(&session->holdings) && client.endpoint.url &&
        client_await_server(&client, wait_for(SERVER_RETURN_WAIT_MS), &ignored))
        holdings_delete_all(&session->holdings, &client);
}

bool mcp_session_begin(struct mcp_session *session, const struct mcp_settings *settings,
                       const struct mcp_streams *streams, struct error *err)
{
    char id[ID_SIZE];
    id_new(id, "");
    json_t *request = settings->creation->request;
    json_auto_t *labels = json_pack("{ss}", LABEL, id_shortened(id));
    json_object_update_missing(json_object_get(request, "metadata"), labels);
    json_object_del(request, "idle_timeout");
    json_object_del(request, "idle_action");
    json_object_set_new(request, "auto_lifecycle", mcp_idle_policy(settings));
    *session = (struct mcp_session){
        settings,
        .holdings = {.max = {settings->max_sandboxes, settings->max_checkpoints},
                     .create_body = request,
                     .fork_body =
                         json_pack("{sO}", "metadata", json_object_get(request, "metadata"))},
        .ending = -1,
        .opening = PTHREAD_MUTEX_INITIALIZER,
        .policy_lock = PTHREAD_MUTEX_INITIALIZER,
        .process_lock = PTHREAD_MUTEX_INITIALIZER,
        .processes = json_object(),
    };
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, ERR_SYSTEM, "libcurl did not start");
    return holdings_open(&session->holdings, err) && event_open(&session->ending, err) &&
           (settings->keep || janitor_hire(&session->janitor, clean_up_if_orphaned,
                                           &(struct chore){session, *streams}, err));
}

static bool find_server(struct mcp_session *session, struct error *err)
{
    autoendpoint struct endpoint found = {0};
    if (!endpoint_find(session->settings->state, IF_ABSENT_START_UNATTENDED, &found, err))
        return false;
    session->endpoint = endpoint_copy(&found);
    if (session->janitor.pid)
        IGNORE(write(session->janitor.lifeline, "", 1));
    return true;
}

/* With a token, a model could change its own policy. */
static bool check_variables(const json_t *request, const char *token, struct error *err)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(request, "env"), name, value)
        if (text_equal(name, "AIRLOCK_TOKEN") || strstr(json_string_value(value), token))
            return fail(err, ERR_DENIED,
                        "the variable %s would put Airlock's own token into the sandbox", name);
    return true;
}

static bool attach(struct mcp_session *session, struct client *client, struct error *err)
{
    struct holding *first = session->holdings.entry;
    json_auto_t *sandbox = NULL, *earlier = NULL;
    if (!sandboxes_find(client, session->settings->attach_to, &sandbox, err))
        return fail_wrap(err, "--sandbox");
    text_copy(first->handle.id, ID_SIZE, reply_text(sandbox, "id"));
    first->state = HOLDING_BORROWED;
    /* What it was refused before now is no news. */
    earlier = mcp_refusals_since(&session->holdings, client, first->handle.id, 0);
    return true;
}

static bool attempt(struct holding *first, struct creation *creation, struct client *client,
                    struct error *err)
{
    first->state = HOLDING_FREE;
    text_copy(first->key, ID_SIZE, creation->key);
    first->state = HOLDING_ASKED;
    return creation_perform(creation, client, err);
}

static bool create(struct mcp_session *session, struct client *client, struct error *err)
{
    struct creation *creation = session->settings->creation;
    struct holding *first = session->holdings.entry;
    if (!check_variables(creation->request, client->endpoint.token, err) ||
        !creation_find_origin(creation, client, err))
        return false;
    if (creation->checkpoint)
        text_copy(first->source.id, ID_SIZE, reply_text(creation->request, "template"));
    creation->queue_ends_ms = 0;
    bool made = false;
    while (!(made = attempt(first, creation, client, err)) &&
           creation_requeue(creation, client, err))
        continue;
    if (made) {
        text_copy(first->handle.id, ID_SIZE, creation->sandbox_id);
        first->state = HOLDING_MADE;
    } else if (client_was_refused(err) && creation_undo(creation, client)) {
        /* Otherwise the next call sends the same key, and so finds what this one made. */
        first->state = HOLDING_FREE;
        creation->sandbox_id[0] = 0;
        id_new(creation->key, "cli_");
    }
    return made;
}

bool mcp_session_open(struct mcp_session *session, struct client *client, struct error *err)
{
    HOLD(&session->opening);
    if (!wait_sleep(0, wait_until_canceled(session->ending), err) ||
        !(session->endpoint.url ? endpoint_renew(&session->endpoint, err)
                                : find_server(session, err)))
        return false;
    client->endpoint = endpoint_copy(&session->endpoint);
    if (session->is_open)
        return true;
    if (!(session->settings->attach_to ? attach : create)(session, client, err))
        return false;
    session->is_open = true;
    cli_say("the model's sandbox is %s", session->holdings.entry->handle.id);
    return true;
}

static void list_kept(const struct holdings *holdings)
{
    for (const struct holding *at = holdings->entry; at < holdings->entry + holdings->count; at++)
        if (at->state == HOLDING_MADE)
            cli_say("kept %s, which the model called %s", at->handle.id, at->handle.name);
}

bool mcp_session_end(struct mcp_session *session)
{
    if (session->settings->keep) {
        list_kept(&session->holdings);
        return true;
    }
    bool is_clean = !session->has_stragglers && !holdings_any(&session->holdings);
    if (!is_clean && !session->has_stragglers) {
        autoclient struct client client = {endpoint_copy(&session->endpoint),
                                           .uninterruptible = true};
        struct error err = {0};
        if (endpoint_renew(&client.endpoint, &err))
            is_clean = holdings_delete_all(&session->holdings, &client);
        else
            cli_say("could not delete the sandboxes: %s", err.text);
    }
    if (!is_clean)
        session->janitor.pid = 0; /* it tries once we have gone */
    janitor_dismiss(&session->janitor);
    return is_clean || session->has_stragglers;
}

void mcp_session_free(struct mcp_session *session)
{
    /* The janitor has a view of its own, which this leaves as it is. */
    holdings_free(&session->holdings);
    endpoint_free(&session->endpoint);
    json_decref(session->processes);
    fd_drop(&session->ending);
}
