#include "api/e2b/origin.h"
#include "api/e2b/releases.h"
#include "api/render.h"
#include "base/text.h"

/* Adds to the array `tags`. */
static bool read_request(struct e2b_call *call, const char *field, json_t **body, const char **name,
                         json_t *tags)
{
    struct problem *problem = &call->problem;
    return e2b_read_json(call, body) && field_required_text(*body, field, name, problem) &&
           e2b_parse_tags(*body, "", tags, problem) &&
           (json_array_size(tags) || reject(problem, STATUS_BAD_REQUEST, "tags is empty"));
}

static bool assign_tags(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    json_auto_t *tags = json_array();
    const char *target = NULL;
    struct e2b_name name;
    char reference[TEMPLATE_REFERENCE_SIZE], digest[DIGEST_SIZE];
    return read_request(call, "target", &body, &target, tags) &&
           e2b_parse_name(target, &name, &call->problem) &&
           e2b_resolve_template(call, target, reference) &&
           control_tag_release(call->control, &call->caller, reference, name.name, tags, digest,
                               &call->problem.why) &&
           e2b_respond(call, STATUS_CREATED,
                       json_pack("{so so}", "buildID", e2b_release_id(call, name.name, digest),
                                 "tags", e2b_render_tags(tags)));
}

/* A tag that is not there is no error, so that a request can be repeated. */
static bool remove_tags(struct e2b_call *call)
{
    struct refusal *why = &call->problem.why;
    json_auto_t *body = NULL;
    json_auto_t *tags = json_array();
    autofree struct template_status *status = NULL;
    const char *text = NULL;
    struct e2b_name name;
    if (!read_request(call, "name", &body, &text, tags) ||
        !e2b_parse_name(text, &name, &call->problem) ||
        !e2b_load_template(call, name.name, &status))
        return false;
    for (size_t i = 0; i < json_array_size(tags); i++) {
        autofree char *reference =
            must_format("%s:%s", name.name, json_string_value(json_array_get(tags, i)));
        if (!control_remove_template(call->control, &call->caller, reference, why) &&
            e2b_status_of(&call->problem) != STATUS_NOT_FOUND)
            return false;
        *why = (struct refusal){0};
    }
    return e2b_respond(call, STATUS_NO_CONTENT, NULL);
}

static bool list_tags(struct e2b_call *call)
{
    autofree struct template_status *status = NULL;
    struct e2b_name name;
    if (!e2b_parse_name(call->name, &name, &call->problem) ||
        !e2b_load_template(call, name.name, &status))
        return false;
    json_t *tags = json_array();
    for (size_t i = 0; i < status->variant_count; i++) {
        const struct stored_release *release = &status->variant[i].release;
        if (release->tag[0])
            json_array_append_new(tags, json_pack("{ss so so}", "tag",
                                                  e2b_tag_from_ours(release->tag), "buildID",
                                                  e2b_release_id(call, name.name, release->digest),
                                                  "createdAt", render_time(release->created_at)));
    }
    return e2b_respond(call, STATUS_OK, tags);
}

const struct e2b_route e2b_tag_routes[] = {
    {"POST", "/templates/tags", assign_tags},
    {"DELETE", "/templates/tags", remove_tags},
    {"GET", "/templates/{name}/tags", list_tags},
    {0},
};
