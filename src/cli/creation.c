#include "cli/creation.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/checkpoints.h"
#include "cli/interrupt.h"
#include "cli/sandboxes.h"
#include "cli/template_image.h"

#include <strings.h>

enum {
    QUEUE_PAUSE_MS = 1000
};

void creation_free(struct creation *creation)
{
    arguments_free(&creation->labels);
    variable_options_free(&creation->variables);
    policy_options_free(&creation->policy);
    arguments_free(&creation->profiles);
    json_decref(creation->request);
}

static bool add_lifetime(struct creation *creation, struct error *err)
{
    json_t *request = creation->request;
    const char *action = creation->idle_action;
    if (action && !creation->idle_timeout.seconds)
        return fail(err, ERR_INVALID, "--idle-action needs an --idle-timeout");
    if (action && strcasecmp(action, "suspend") != 0 && strcasecmp(action, "delete") != 0)
        return fail(err, ERR_INVALID, "--idle-action takes suspend or delete, not '%s'", action);
    if (action)
        json_object_set_new(request, "idle_action",
                            json_string(strcasecmp(action, "delete") == 0 ? "delete" : "suspend"));
    if (creation->idle_timeout.given && !creation->idle_timeout.seconds)
        json_object_set_new(request, "auto_lifecycle", json_object());
    request_set_seconds(request, "idle_timeout", creation->idle_timeout.seconds);
    request_set_seconds(request, "max_lifetime", creation->max_lifetime.seconds);
    return true;
}

static bool add_checkpoint(struct creation *creation, struct error *err)
{
    const char *template = creation->template_reference;
    if (template && creation->checkpoint)
        return fail(err, ERR_INVALID, "a checkpoint has its template: give --from or --template");
    if (template && text_starts(template, CHECKPOINT_PREFIX))
        creation->checkpoint = template;
    if (creation->disk_only)
        json_object_set_new(creation->request, "restore_memory", json_false());
    return !creation->disk_only || creation->checkpoint ||
           fail(err, ERR_INVALID, "--disk-only needs a checkpoint: give one with --from");
}

static bool add_image(struct creation *creation, struct error *err)
{
    char reference[TEMPLATE_REFERENCE_SIZE];
    if (!creation->image)
        return true;
    if (creation->template_reference || creation->checkpoint)
        return fail(err, ERR_INVALID, "give one of --image, --template and --from");
    return template_of_image(creation->image, reference, err) &&
           request_set_text(creation->request, "template", reference, err);
}

static bool add_network(struct creation *creation, struct error *err)
{
    json_auto_t *policy = NULL, *profiles = json_array();
    if (!policy_options_build(&creation->policy, &policy, err) ||
        !request_add_profiles(&creation->profiles, profiles, err))
        return false;
    json_object_update_new(creation->request, json_pack("{s:O*,s:O}", "network_policy", policy,
                                                        "egress_profiles", profiles));
    policy_options_add_placeholders(&creation->policy, json_object_get(creation->request, "env"));
    return true;
}

bool creation_prepare(struct creation *creation, struct error *err)
{
    json_auto_t *env = json_object(), *metadata = json_object();
    json_auto_t *resources = request_resources(&creation->shape);
    if (!variables_gather(&creation->variables, env, err) ||
        !request_add_labels(&creation->labels, metadata, err))
        return false;
    const char *reference = creation->template_reference ? creation->template_reference : "seed";
    if (!utf8_valid(text_slice(reference)) ||
        (creation->name && !utf8_valid(text_slice(creation->name))))
        return fail(err, ERR_INVALID, "--template and --name must be UTF-8");
    creation->request =
        json_pack("{s:s,s:s*,s:O,s:O,s:O}", "template", reference, "name", creation->name, "env",
                  env, "metadata", metadata, "resources", resources);
    id_new(creation->key, "cli_");
    return add_image(creation, err) && add_checkpoint(creation, err) &&
           add_lifetime(creation, err) && add_network(creation, err);
}

bool creation_is_plain(const struct creation *creation)
{
    autocreation struct creation plain = {0};
    struct error ignored = {0};
    return !creation->checkpoint && creation_prepare(&plain, &ignored) &&
           json_equal(plain.request, creation->request);
}

bool creation_find_origin(struct creation *creation, struct client *client, struct error *err)
{
    json_auto_t *checkpoint = NULL;
    if (creation->image && !template_pull_if_new(client, creation->image, err))
        return false;
    if (creation->checkpoint) {
        if (!checkpoints_find(client, NULL, creation->checkpoint, &checkpoint, err))
            return false;
        json_object_set(creation->request, "template", json_object_get(checkpoint, "id"));
    }
    transport_free(&client->transport);
    return true;
}

static bool submit(struct creation *creation, struct client *client, bool patient,
                   json_t **accepted, struct error *err)
{
    struct call call = {"POST", "/v1/sandboxes", creation->request, creation->key, patient};
    if (!client_call(client, &call, accepted, err)) {
        creation->refused = client_was_refused(err);
        return false;
    }
    text_copy(creation->sandbox_id, ID_SIZE, reply_text(*accepted, "sandbox_id"));
    return true;
}

bool creation_perform(struct creation *creation, struct client *client, struct error *err)
{
    json_auto_t *accepted = NULL;
    json_auto_t *operation = NULL;
    if (!creation->queue_ends_ms)
        creation->queue_ends_ms = clock_steady_ms() + creation->queue.seconds * INT64_C(1000);
    bool made = submit(creation, client, true, &accepted, err) &&
                client_finish(client, accepted, &operation, err);
    creation->lacked_room =
        text_equal(reply_text(operation, "terminal_error_code"), "capacity_unavailable");
    return made;
}

bool creation_requeue(struct creation *creation, struct client *client, struct error *err)
{
    if (!creation->lacked_room || clock_steady_ms() >= creation->queue_ends_ms ||
        !creation_undo(creation, client))
        return false;
    client->uninterruptible = false;
    transport_free(&client->transport);
    creation->sandbox_id[0] = 0;
    id_new(creation->key, "cli_");
    /* Spread out, as many may be waiting. */
    uint16_t spread = 0;
    random_fill(&spread, sizeof(spread));
    int64_t pause_ms = QUEUE_PAUSE_MS / 2 + spread % QUEUE_PAUSE_MS;
    bool rested = wait_sleep(pause_ms, wait_until_canceled(interrupts_fd()), err);
    creation->refused = !rested; /* so that an undo has nothing to look for */
    return rested;
}

bool creation_undo(struct creation *creation, struct client *client)
{
    json_auto_t *replayed = NULL;
    struct error err = {0};
    client->uninterruptible = true;
    /* If its answer never came, the same request with the same key tells what it made. */
    if (!*creation->sandbox_id &&
        (creation->refused || !submit(creation, client, false, &replayed, &err)))
        return true;
    return sandboxes_discard(client, creation->sandbox_id);
}
