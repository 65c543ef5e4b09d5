#include "api/e2b/releases.h"

#include "api/e2b/objects.h"
#include "base/text.h"

#define OUR_DEFAULT_TAG "latest"

const char *e2b_tag_to_ours(const char *tag)
{
    return text_equal(tag, E2B_DEFAULT_TAG) ? OUR_DEFAULT_TAG : tag;
}

const char *e2b_tag_from_ours(const char *tag)
{
    return text_equal(tag, OUR_DEFAULT_TAG) ? E2B_DEFAULT_TAG : tag;
}

bool e2b_has_tag(const json_t *tags, const char *tag)
{
    for (size_t i = 0; i < json_array_size(tags); i++)
        if (text_equal(json_string_value(json_array_get(tags, i)), tag))
            return true;
    return false;
}

static void add_tag(json_t *tags, const char *tag)
{
    tag = e2b_tag_to_ours(tag);
    if (!e2b_has_tag(tags, tag))
        json_array_append_new(tags, json_string(tag));
}

bool e2b_parse_tags(const json_t *body, const char *first, json_t *out, struct problem *problem)
{
    json_t *tags = NULL;
    if (!field_text_list(body, "tags", &tags, problem))
        return false;
    if (first[0])
        add_tag(out, first);
    for (size_t i = 0; i < json_array_size(tags); i++) {
        const json_t *tag = json_array_get(tags, i);
        if (i == BUILD_TAGS_MAX || !json_is_text(tag))
            return reject(problem, STATUS_BAD_REQUEST, "tags takes up to %d names, without a NUL",
                          BUILD_TAGS_MAX);
        add_tag(out, json_string_value(tag));
    }
    return true;
}

json_t *e2b_render_tags(const json_t *ours)
{
    json_t *tags = json_array();
    for (size_t i = 0; i < json_array_size(ours); i++)
        json_array_append_new(
            tags, json_string(e2b_tag_from_ours(json_string_value(json_array_get(ours, i)))));
    return tags;
}

const char *e2b_build_status(enum build_state state)
{
    static const char *const names[BUILD_STATE_COUNT] = {[BUILD_WAITING] = "waiting",
                                                         [BUILD_PENDING] = "building",
                                                         [BUILD_RUNNING] = "building",
                                                         [BUILD_SUCCEEDED] = "ready",
                                                         [BUILD_FAILED] = "error"};
    return names[state];
}

json_t *e2b_release_id(struct e2b_call *call, const char *name, const char *digest)
{
    autofree char *reference = must_format("%s@sha256:%s", name, digest);
    json_auto_t *release = NULL;
    /* One that a newer server made cannot be read, and still belongs in a list. */
    IGNORE(control_inspect_release(call->control, &call->caller, reference, &release,
                                   &(struct refusal){0}));
    const char *id = json_text_at(json_object_get(release, "provenance"), "build_id");
    return id ? json_string(id)
              : json_sprintf("%.8s-%.4s-%.4s-%.4s-%.12s", digest, digest + 8, digest + 12,
                             digest + 16, digest + 20);
}

static bool keep_copy(void *context, const struct template_status *status)
{
    struct template_status **out = context;
    *out = must_alloc(sizeof(**out));
    **out = *status;
    return true;
}

bool e2b_load_template(struct e2b_call *call, const char *name, struct template_status **out)
{
    struct error *err = &call->problem.why.error;
    return control_get_template(call->control, &call->caller, name, keep_copy, out, err) ||
           ((err->kind == ERR_NOT_FOUND || err->kind == ERR_INVALID) &&
            fail(err, ERR_NOT_FOUND, "template '%s' not found", name));
}

const struct template_variant *e2b_tagged(const struct template_status *status, const char *tag)
{
    for (size_t i = 0; i < status->variant_count; i++)
        if (text_equal(status->variant[i].release.tag, tag))
            return &status->variant[i];
    return NULL;
}

json_t *e2b_render_size(struct resources resources)
{
    const struct resources size = resources_or(
        resources, (struct resources){VCPUS_DEFAULT, MEMORY_DEFAULT_MIB, DISK_DEFAULT_MIB});
    return json_pack("{sI sI sI ss}", "cpuCount", (json_int_t)size.vcpus, "memoryMB",
                     (json_int_t)size.memory_mib, "diskSizeMB", (json_int_t)size.disk_mib,
                     "envdVersion", ENVD_VERSION);
}
