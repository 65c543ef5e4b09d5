#include "cli/creation.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/destination.h"
#include "cli/sandboxes.h"

void creation_free(struct creation *creation)
{
    arguments_free(&creation->labels);
    variable_options_free(&creation->variables);
    policy_options_free(&creation->policy);
    arguments_free(&creation->profiles);
    json_decref(creation->request);
}

static bool gather_labels(const struct arguments *labels, json_t *into, struct error *err)
{
    for (size_t i = 0; i < labels->count; i++) {
        autofree char *key = must_strdup(labels->item[i]);
        char *value = key;
        strsep(&value, "=");
        if (!*key || json_object_set_new(into, key, json_string(value ? value : "")) != 0)
            return fail(err, ERR_INVALID, "--label takes KEY=VALUE in UTF-8, not '%s'",
                        labels->item[i]);
    }
    return true;
}

static void set_resource(json_t *resources, const char *key, uint32_t amount)
{
    if (amount)
        json_object_set_new(resources, key, json_integer(amount));
}

static bool add_network(struct creation *creation, struct error *err)
{
    json_auto_t *policy = NULL, *profiles = json_array();
    autonames struct names names = {0};
    if (!policy_options_build(&creation->policy, &policy, err))
        return false;
    if (!destinations_split(&creation->profiles, &names, err))
        return fail(err, ERR_INVALID, "--profile needs a name");
    for (size_t i = 0; i < names.count; i++)
        json_array_append_new(profiles, json_repaired_string(text_slice(names.name[i])));
    json_object_update_new(creation->request, json_pack("{s:O*,s:O}", "network_policy", policy,
                                                        "egress_profiles", profiles));
    policy_options_add_placeholders(&creation->policy, json_object_get(creation->request, "env"));
    return true;
}

bool creation_prepare(struct creation *creation, struct error *err)
{
    json_auto_t *env = json_object(), *metadata = json_object(), *resources = json_object();
    if (!variables_gather(&creation->variables, env, err) ||
        !gather_labels(&creation->labels, metadata, err))
        return false;
    set_resource(resources, "vcpu", creation->vcpus);
    set_resource(resources, "memory_mib", creation->memory_mib);
    set_resource(resources, "disk_mib", creation->disk_mib);
    const char *reference = creation->template_reference ? creation->template_reference : "seed";
    if (!utf8_valid(text_slice(reference)) ||
        (creation->name && !utf8_valid(text_slice(creation->name))))
        return fail(err, ERR_INVALID, "--template and --name must be UTF-8");
    creation->request =
        json_pack("{s:s,s:s*,s:O,s:O,s:O}", "template", reference, "name", creation->name, "env",
                  env, "metadata", metadata, "resources", resources);
    id_new(creation->key, "cli_");
    return add_network(creation, err);
}

static bool submit(struct creation *creation, struct client *client, bool patient,
                   json_t **accepted, struct error *err)
{
    struct call call = {"POST", "/v1/sandboxes", creation->request, creation->key, patient};
    if (!client_call(client, &call, accepted, err)) {
        creation->refused =
            err->kind != ERR_CANCELED && err->kind != ERR_CLOSED && err->kind != ERR_TIMEOUT;
        return false;
    }
    text_copy(creation->sandbox_id, ID_SIZE, reply_text(*accepted, "sandbox_id"));
    return true;
}

bool creation_perform(struct creation *creation, struct client *client, struct error *err)
{
    json_auto_t *accepted = NULL;
    return submit(creation, client, true, &accepted, err) &&
           client_finish(client, accepted, NULL, err);
}

bool creation_undo(struct creation *creation, struct client *client)
{
    json_auto_t *replayed = NULL, *accepted = NULL;
    struct error err = {0};
    client->uninterruptible = true;
    /* If its answer never came, the same request with the same key tells what it made. */
    if (!*creation->sandbox_id &&
        (creation->refused || !submit(creation, client, false, &replayed, &err)))
        return true;
    autofree char *path = sandbox_path(creation->sandbox_id, "");
    if ((client_call(client, &(struct call){"DELETE", path, .patient = true}, &accepted, &err) &&
         client_finish(client, accepted, NULL, &err)) ||
        err.kind == ERR_NOT_FOUND)
        return true;
    cli_say("could not delete %s: %s", creation->sandbox_id, err.text);
    return false;
}
