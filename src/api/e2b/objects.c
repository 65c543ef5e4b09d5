#include "api/e2b/objects.h"

#include "api/e2b/network.h"
#include "api/render.h"
#include "base/clock.h"
#include "base/text.h"
#include "control/deadline.h"
#include "control/entry.h"
#include "control/ports.h"

/* Clients need a time, also for a sandbox that nothing will end. */
static const int64_t NEVER_MS = INT64_C(100) * 365 * 24 * HOUR_MS;

enum e2b_state e2b_state_of(const struct sandbox *sandbox)
{
    if (sandbox->desired == SANDBOX_DELETED || sandbox->forget_at)
        return E2B_GONE;
    /* A snapshot or a fork passes through `suspending`, and a resume counts once it is done. */
    bool rests = deadline_at_rest(sandbox) || sandbox->deadline.rested_at;
    return rests || sandbox->desired != SANDBOX_RUNNING ? E2B_PAUSED : E2B_RUNNING;
}

static int name_size(const char *reference)
{
    return (int)strcspn(reference, ":@");
}

void e2b_template_id(const struct sandbox *sandbox, char out[TEMPLATE_REFERENCE_SIZE])
{
    const char *reference = sandbox->template_reference;
    if (sandbox->checkpoint_id[0])
        id_compact(sandbox->checkpoint_id, out);
    else
        text_format(out, TEMPLATE_REFERENCE_SIZE, "%.*s", name_size(reference), reference);
}

json_t *e2b_identity_env(const char *sandbox_id, const char *template_id)
{
    char id[ID_SIZE];
    id_compact(sandbox_id, id);
    return json_pack("{ss ss ss}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", id, "E2B_TEMPLATE_ID",
                     template_id);
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

json_t *e2b_render_metadata(const struct sandbox *sandbox)
{
    json_t *out = json_object();
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (sandbox->metadata, key, value) {
        autofree char *spelt = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        set(out, key, spelt ? json_string(spelt) : json_incref(value));
    }
    return out;
}

static json_t *render_identity(const struct sandbox *sandbox)
{
    char id[ID_SIZE], template_id[TEMPLATE_REFERENCE_SIZE];
    id_compact(sandbox->id, id);
    e2b_template_id(sandbox, template_id);
    return json_pack("{ss ss ss* ss ss}", "sandboxID", id, "templateID", template_id, "alias",
                     sandbox->checkpoint_id[0] ? NULL : template_id, "clientID", E2B_NAMESPACE,
                     "envdVersion", ENVD_VERSION);
}

static json_t *render_token(const struct api_settings *settings, const struct sandbox *sandbox,
                            enum entry_token kind)
{
    char token[TOKEN_SIZE];
    control_entry_token(settings->control, sandbox->id, kind, token);
    return json_string(token);
}

json_t *e2b_render_access(const struct api_settings *settings, const struct sandbox *sandbox)
{
    json_t *out = render_identity(sandbox);
    set(out, "domain", json_string(settings->domain));
    set(out, "envdAccessToken", render_token(settings, sandbox, ENTRY_AGENT));
    if (ingress_of(sandbox).visibility != VISIBILITY_PUBLIC)
        set(out, "trafficAccessToken", render_token(settings, sandbox, ENTRY_TRAFFIC));
    return out;
}

static int64_t sooner(int64_t time, int64_t other)
{
    return other ? MIN_OF(time, other) : time;
}

/* The end of its last run, or else the first time at which anything will end this one. */
static int64_t end_time(const struct sandbox *sandbox)
{
    if (e2b_state_of(sandbox) == E2B_PAUSED)
        return deadline_rest_start(sandbox);
    const struct deadline *deadline = &sandbox->deadline;
    const struct idle_policy policy = idle_policy_of(sandbox);
    int64_t end = sooner(sandbox->created_at + NEVER_MS, idle_delete_time(sandbox));
    if (deadline->goal)
        end = sooner(end, deadline->at ? deadline->at : clock_wall_ms() + deadline->next_run_ms);
    for (size_t i = 0; i < policy.stage_count; i++)
        end = sooner(end, idle_stage_time(sandbox, &policy, &policy.stage[i]));
    return end;
}

json_t *e2b_render_listed(const struct sandbox *sandbox)
{
    int64_t retention_ms = sandbox->deadline.retention_ms;
    json_t *out = render_identity(sandbox);
    set(out, "state", json_string(e2b_state_of(sandbox) == E2B_PAUSED ? "paused" : "running"));
    set(out, "startedAt", render_time(sandbox->created_at));
    set(out, "endAt", render_time(end_time(sandbox)));
    set(out, "cpuCount", json_integer(sandbox->allocated.vcpus));
    set(out, "memoryMB", json_integer(sandbox->allocated.memory_mib));
    set(out, "diskSizeMB", json_integer(sandbox->allocated.disk_mib));
    set(out, "metadata", e2b_render_metadata(sandbox));
    set(out, "volumeMounts", json_array());
    set(out, "pausedRetentionSeconds",
        retention_ms ? json_integer(retention_ms / 1000) : json_null());
    set(out, "expiresAt", render_time(deadline_rest_end(sandbox)));
    return out;
}

static json_t *render_lifecycle(const struct sandbox *sandbox)
{
    const struct idle_policy policy = idle_policy_of(sandbox);
    enum sandbox_state goal = sandbox->deadline.goal;
    bool pauses = goal ? goal != SANDBOX_DELETED
                       : policy.stage_count && policy.stage[0].action != IDLE_DELETE;
    return json_pack("{ss sb}", "onTimeout", pauses ? "pause" : "kill", "autoResume",
                     policy.wake_on_access);
}

static json_t *render_inbound(const struct sandbox *sandbox)
{
    const struct ingress ingress = ingress_of(sandbox);
    json_t *ports = ingress.tls_port_count ? json_array() : NULL;
    for (size_t i = 0; i < ingress.tls_port_count; i++)
        json_array_append_new(ports, json_integer(ingress.tls_port[i]));
    return json_pack("{sb ss* so*}", "allowPublicTraffic", ingress.visibility == VISIBILITY_PUBLIC,
                     "maskRequestHost", ingress.host[0] ? ingress.host : NULL, "httpsPorts", ports);
}

json_t *e2b_render_detail(const struct api_settings *settings, const struct sandbox *sandbox,
                          bool with_secrets)
{
    json_t *out = e2b_render_listed(sandbox);
    set(out, "domain", json_string(settings->domain));
    if (with_secrets)
        set(out, "envdAccessToken", render_token(settings, sandbox, ENTRY_AGENT));
    set(out, "lifecycle", render_lifecycle(sandbox));
    set(out, "network", render_inbound(sandbox));
    e2b_describe_network(settings->control, sandbox, with_secrets, out);
    if (deadline_at_rest(sandbox)) {
        bool has_memory = sandbox->state == SANDBOX_PAUSED || sandbox->state == SANDBOX_SUSPENDED;
        set(out, "pauseMode", json_string(has_memory ? "full" : "filesystem"));
    }
    return out;
}

json_t *e2b_render_snapshot(const struct checkpoint *checkpoint)
{
    if (strchr(checkpoint->name, ':')) {
        json_t *name = json_sprintf(E2B_NAMESPACE "/%s", checkpoint->name);
        return json_pack("{sO s[o]}", "snapshotID", name, "names", name);
    }
    char id[ID_SIZE];
    id_compact(checkpoint->id, id);
    return json_pack("{so s[]}", "snapshotID", json_sprintf("%s:" E2B_DEFAULT_TAG, id), "names");
}
