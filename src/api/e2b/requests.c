#include "api/e2b/requests.h"

#include "api/address.h"
#include "base/text.h"

#include <ctype.h>

#define PORT_MARK "${PORT}"

static const json_int_t SECONDS_MAX = INT64_C(100) * 365 * 24 * 60 * 60;

bool e2b_parse_seconds(const json_t *body, const char *name, int64_t *out_ms,
                       struct problem *problem)
{
    const json_t *value = field_at(body, name);
    if (!value)
        return true;
    /* Python sends what it was given, such as 60.0. */
    double seconds = json_number_value(value);
    if (!json_is_number(value) || seconds < 0 || seconds > (double)SECONDS_MAX ||
        seconds != (double)(int64_t)seconds)
        return reject(problem, STATUS_BAD_REQUEST, "%s must be whole seconds, from 0 to %lld", name,
                      SECONDS_MAX);
    *out_ms = (int64_t)seconds * 1000;
    return true;
}

bool e2b_parse_retention(const json_t *body, int64_t *out_ms, struct problem *problem)
{
    static const char name[] = "pausedRetentionSeconds";
    /* A slip of the unit must not cost anyone a sandbox. */
    return e2b_parse_seconds(body, name, out_ms, problem) &&
           (!field_at(body, name) || *out_ms >= HOUR_MS ||
            reject(problem, STATUS_BAD_REQUEST, "%s must be at least %d", name, HOUR_MS / 1000));
}

bool e2b_parse_shape(const json_t *body, struct resources *out, struct problem *problem)
{
    return field_amount(body, "cpuCount", &out->vcpus, problem) &&
           field_amount(body, "memoryMB", &out->memory_mib, problem);
}

static bool parse_lifecycle(const json_t *body, struct e2b_creation *out, struct problem *problem)
{
    struct deadline *deadline = &out->request.deadline;
    bool *resumes = &out->idle_policy.wake_on_access;
    bool pauses = false, memory = true;
    json_t *auto_resume = NULL;
    if (!e2b_parse_seconds(body, "timeout", &deadline->next_run_ms, problem) ||
        !e2b_parse_retention(body, &deadline->retention_ms, problem) ||
        !field_flag(body, "autoPause", &pauses, problem) ||
        !field_flag(body, "autoPauseMemory", &memory, problem) ||
        !field_value(body, "autoResume", JSON_OBJECT, &auto_resume, problem) ||
        !field_flag(auto_resume, "autoResume.enabled", resumes, problem))
        return false;
    if (!deadline->next_run_ms)
        return reject(problem, STATUS_BAD_REQUEST,
                      "timeout must be at least 1: 0 would end the sandbox at once");
    if (*resumes && (!pauses || !memory))
        return reject(problem, STATUS_BAD_REQUEST, "autoResume needs autoPause, with its memory");
    deadline->goal = SANDBOX_DELETED;
    if (pauses)
        deadline->goal = memory ? SANDBOX_SUSPENDED : SANDBOX_STOPPED;
    /* The request that wakes a sandbox has to have time to finish. */
    deadline->usual_run_ms = MAX_OF(deadline->next_run_ms, E2B_TIMEOUT_MS);
    return true;
}

static bool parse_host_mask(const json_t *network, struct ingress *out, struct problem *problem)
{
    const char *mask = "";
    if (!field_text(network, "network.maskRequestHost", &mask, problem))
        return false;
    const char *at = mask + strspn(mask, HOST_CHARACTERS);
    while (text_starts(at, PORT_MARK))
        at += strlen(PORT_MARK) + strspn(at + strlen(PORT_MARK), HOST_CHARACTERS);
    return (!*at && text_copy(out->host, sizeof(out->host), mask)) ||
           reject(problem, STATUS_BAD_REQUEST,
                  "network.maskRequestHost must be a host such as localhost:" PORT_MARK
                  ", of at most %d characters",
                  INGRESS_HOST_SIZE - 1);
}

static bool parse_https_ports(const json_t *network, struct ingress *out, struct problem *problem)
{
    json_t *ports = NULL;
    if (!field_value(network, "network.httpsPorts", JSON_ARRAY, &ports, problem))
        return false;
    for (size_t i = 0; i < json_array_size(ports); i++) {
        json_int_t port = json_integer_value(json_array_get(ports, i));
        if (i == INGRESS_TLS_PORTS_MAX || port < 1 || port > UINT16_MAX || port == ENVD_PORT)
            return reject(problem, STATUS_BAD_REQUEST,
                          "network.httpsPorts takes up to %d ports from 1 to %d, other than %d",
                          INGRESS_TLS_PORTS_MAX, UINT16_MAX, ENVD_PORT);
        out->tls_port[out->tls_port_count++] = (uint16_t)port;
    }
    return true;
}

static bool parse_inbound(const json_t *body, struct ingress *out, struct problem *problem)
{
    json_t *network = NULL;
    bool is_public = true, reaches_loopback = true;
    if (!field_value(body, "network", JSON_OBJECT, &network, problem) ||
        !field_flag(network, "network.allowPublicTraffic", &is_public, problem) ||
        !field_flag(network, "network.exposeLocalhostPorts", &reaches_loopback, problem))
        return false;
    out->visibility = is_public ? VISIBILITY_PUBLIC : VISIBILITY_PRIVATE;
    return (reaches_loopback || reject_unsupported(problem, "exposeLocalhostPorts: false")) &&
           parse_host_mask(network, out, problem) && parse_https_ports(network, out, problem);
}

static bool check_supported(const json_t *body, struct problem *problem)
{
    json_t *mounts = NULL, *iam = NULL;
    if (!field_value(body, "volumeMounts", JSON_ARRAY, &mounts, problem) ||
        !field_value(body, "iam", JSON_OBJECT, &iam, problem))
        return false;
    if (json_array_size(mounts))
        return reject_unsupported(problem, "a volume (volumeMounts)");
    if (json_object_size(json_object_get(iam, "tokens")))
        return reject_unsupported(problem, "workload identity (iam)");
    return !field_at(body, "mcp") || reject_unsupported(problem, "the MCP gateway (mcp)");
}

bool e2b_parse_create(const json_t *body, int64_t default_timeout_ms, struct e2b_creation *out,
                      struct problem *problem)
{
    *out = (struct e2b_creation){.request.deadline.next_run_ms = default_timeout_ms};
    return check_supported(body, problem) &&
           field_required_text(body, "templateID", &out->template_id, problem) &&
           field_text_map(body, "metadata", &out->request.metadata, problem) &&
           field_text_map(body, "envVars", &out->request.env, problem) &&
           e2b_parse_shape(body, &out->request.resources, problem) &&
           parse_lifecycle(body, out, problem) && parse_inbound(body, &out->ingress, problem);
}

bool e2b_parse_name(const char *text, struct e2b_name *out, struct problem *problem)
{
    *out = (struct e2b_name){0};
    const char *slash = strchr(text, '/');
    const char *name = slash ? slash + 1 : text;
    size_t size = strcspn(name, ":");
    if (!size || size > TEMPLATE_NAME_MAX || !utf8_valid(text_slice(text)) ||
        (name[size] &&
         (!name[size + 1] || !text_copy(out->tag, sizeof(out->tag), name + size + 1))))
        return reject(problem, STATUS_BAD_REQUEST,
                      "a template or snapshot is named [team/]name[:tag], with a name of 1 to %d "
                      "characters and a tag of 1 to %d",
                      TEMPLATE_NAME_MAX, TEMPLATE_TAG_MAX);
    memcpy(out->name, name, size);
    id_expand(out->name, CHECKPOINT_ID_PREFIX, out->checkpoint_id);
    return true;
}

bool e2b_name_fits(const struct e2b_name *name, const struct checkpoint *checkpoint)
{
    if (name->checkpoint_id[0])
        return text_equal(name->checkpoint_id, checkpoint->id);
    size_t size = strlen(name->name);
    return text_starts(checkpoint->name, name->name) && checkpoint->name[size] == ':' &&
           (!name->tag[0] || text_equal(name->tag, checkpoint->name + size + 1));
}

/* Not every caller encodes a third time, so a % without two digits stands for itself. */
static char *unquote(const char *text)
{
    char *out = must_strdup(text), *to = out;
    for (const char *from = text; *from; from++, to++) {
        *to = *from;
        if (*from != '%' || !isxdigit((uint8_t)from[1]) || !isxdigit((uint8_t)from[2]) ||
            text_starts(from, "%00"))
            continue;
        *to = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
        from += 2;
    }
    *to = '\0';
    return out;
}

bool e2b_parse_metadata(const char *text, json_t **out, struct problem *problem)
{
    autofree char *target = must_format("/?%s", text);
    autourl struct url url = {0};
    if (strchr(text, '#') || !url_parse(target, &url, &problem->why.error))
        return reject(problem, STATUS_BAD_REQUEST,
                      "metadata must be up to %d percent-encoded key=value, joined by &",
                      URL_MAX_PARAMETERS);
    *out = json_object();
    for (size_t i = 0; i < url.parameter_count; i++) {
        autofree char *key = unquote(url.parameter[i].key);
        autofree char *value = unquote(url.parameter[i].value);
        if (json_object_set_new(*out, key, json_string(value)) < 0)
            return reject(problem, STATUS_BAD_REQUEST, "metadata is not UTF-8");
    }
    return true;
}
