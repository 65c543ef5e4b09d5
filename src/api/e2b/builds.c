/* A build is made, then started with its steps, then polled. */
#include "api/e2b/build_files.h"
#include "api/e2b/build_plan.h"
#include "api/e2b/objects.h"
#include "api/e2b/origin.h"
#include "api/e2b/releases.h"
#include "api/render.h"
#include "api/template_names.h"
#include "base/text.h"

enum {
    LINES_DEFAULT = 100,
    LINES_MAX = 1000,
};

static bool parse_resources(const json_t *body, struct resources *out, struct problem *problem)
{
    json_int_t free_mib = 0;
    if (!e2b_parse_shape(body, out, problem) ||
        !field_integer(body, "minFreeDiskMb", &free_mib, problem))
        return false;
    /* A sandbox's disk lies on top of its template, so all of it is free. */
    if (free_mib > DISK_DEFAULT_MIB)
        out->disk_mib = (uint32_t)MIN_OF(free_mib, UINT32_MAX);
    return true;
}

static bool parse_new_name(struct e2b_call *call, const json_t *body, struct e2b_name *out)
{
    struct problem *problem = &call->problem;
    const char *text = "";
    if (!field_text(body, "alias", &text, problem) || !field_text(body, "name", &text, problem) ||
        !e2b_parse_name(text, out, problem))
        return false;
    if (text_equal(out->name, "tags") || text_equal(out->name, "aliases"))
        return reject(problem, STATUS_BAD_REQUEST,
                      "%s is part of this API's paths: choose another name", out->name);
    return check_template_name_free(call->control, &call->caller, out->name, problem);
}

static bool create_build(struct e2b_call *call)
{
    json_auto_t *body = NULL;
    json_auto_t *tags = json_array();
    autobuild struct build build = {0};
    struct e2b_name name;
    struct build_target target = {name.name, tags};
    if (!e2b_read_json(call, &body) || !parse_resources(body, &target.resources, &call->problem) ||
        !parse_new_name(call, body, &name) ||
        !e2b_parse_tags(body, name.tag, tags, &call->problem) ||
        !control_create_build(call->control, &call->caller, &target, NULL, &build,
                              &call->problem.why))
        return false;
    return e2b_respond(call, STATUS_ACCEPTED,
                       json_pack("{ss ss s[s] s[s] so sb}", "templateID", build.name, "buildID",
                                 build.id, "names", build.name, "aliases", build.name, "tags",
                                 e2b_render_tags(build.tags), "public", false));
}

static bool start_build(struct e2b_call *call)
{
    struct problem *problem = &call->problem;
    json_auto_t *body = NULL;
    json_auto_t *release = NULL;
    json_auto_t *plan = NULL;
    autoe2borigin struct e2b_origin origin = {0};
    struct build_order order = {0};
    char reference[TEMPLATE_REFERENCE_SIZE] = "";
    if (!e2b_read_json(call, &body) || !field_flag(body, "force", &order.force, problem) ||
        !e2b_parse_origin(body, &origin, problem))
        return false;
    if (origin.template_name && (!e2b_resolve_template(call, origin.template_name, reference) ||
                                 !control_inspect_release(call->control, &call->caller, reference,
                                                          &release, &problem->why)))
        return fail_wrap(&problem->why.error, "fromTemplate");
    const struct e2b_groundwork groundwork = {
        origin.image, reference, json_object_get(release, "config"), e2b_find_upload, call};
    if (!e2b_make_plan(body, &groundwork, &plan, problem))
        return false;
    order.plan = plan;
    order.logins = origin.logins;
    return control_start_build(call->control, &call->caller, call->name, call->build_id, &order,
                               &problem->why) &&
           e2b_respond(call, STATUS_ACCEPTED, NULL);
}

static void add_entry(void *entries, const struct build_line *line)
{
    const char *level = line->kind == LINE_ERROR     ? "error"
                        : line->kind == LINE_WARNING ? "warn"
                                                     : "info";
    json_array_append_new(entries, json_pack("{so ss so}", "timestamp", render_time(line->at),
                                             "level", level, "message",
                                             json_repaired_string(text_slice(line->text))));
}

static json_t *render_reason(const struct build *build)
{
    char step[E2B_STEP_NAME_SIZE];
    if (build->state != BUILD_FAILED)
        return NULL;
    e2b_step_name(build->plan, build->failed_step, step);
    return json_pack("{so ss* s[]}", "message", json_repaired_string(text_slice(build->error)),
                     "step", build->failed_step ? step : NULL, "logEntries");
}

static bool get_status(struct e2b_call *call)
{
    const char *level = e2b_query(call, "level");
    int64_t offset = 0, limit = 0;
    if (level && !text_equal(level, "debug") && !text_equal(level, "info"))
        return reject_unsupported(&call->problem, "filtering a build's log by level");
    if (!e2b_query_number(call, "logsOffset", INT32_MAX, &offset) ||
        !e2b_query_number(call, "limit", INT32_MAX, &limit))
        return false;
    json_auto_t *entries = json_array();
    autobuild struct build build = {0};
    const struct build_reading reading = {offset,
                                          limit ? (size_t)MIN_OF(limit, LINES_MAX) : LINES_DEFAULT,
                                          add_entry, entries, wait_for(0)};
    return control_get_build(call->control, &call->caller, call->name, call->build_id, &reading,
                             &build, &call->problem.why.error) &&
           e2b_respond(call, STATUS_OK,
                       json_pack("{ss ss ss s[] sO so*}", "templateID", build.name, "buildID",
                                 build.id, "status", e2b_build_status(build.state), "logs",
                                 "logEntries", entries, "reason", render_reason(&build)));
}

const struct e2b_route e2b_build_routes[] = {
    {"POST", "/v3/templates", create_build},
    {"POST", "/v2/templates/{name}/builds/{build}", start_build},
    {"GET", "/templates/{name}/builds/{build}/status", get_status},
    {0},
};
