/* The routes of builds, and of the uploads that they use. */
#include "api/native/build_requests.h"
#include "api/native/page.h"
#include "api/render.h"
#include "api/template_names.h"
#include "api/upload_body.h"
#include "base/text.h"

#define BLOBS "/admin/api/v1/blobs"
#define BUILDS "/admin/api/v1/templates/{template}/builds"

enum {
    LINES_DEFAULT = 100,
    LINES_MAX = 1000,
};

static bool respond_with_blob(struct call *call, int status, const char *digest, uint64_t size)
{
    return call_respond(call, status,
                        json_pack("{ss sI}", "sha256", digest, "size", (json_int_t)size));
}

static bool put_blob(struct call *call)
{
    struct kept_upload kept;
    return keep_request_body(call->control, &call->caller, call->exchange, NULL,
                             call->digest[0] ? call->digest : NULL, &kept, &call->problem) &&
           respond_with_blob(call, STATUS_CREATED, kept.digest, kept.size);
}

static bool get_blob(struct call *call)
{
    uint64_t size = 0;
    return control_find_upload(call->control, &call->caller, NULL, call->digest, &size,
                               &call->problem.why.error) &&
           respond_with_blob(call, STATUS_OK, call->digest, size);
}

static json_t *time_if_set(int64_t wall_ms)
{
    return wall_ms ? render_time(wall_ms) : NULL;
}

static json_t *render_build(const struct build *build)
{
    /* One that waits for an E2B client's steps has not begun either. */
    enum build_state state = build->state == BUILD_WAITING ? BUILD_PENDING : build->state;
    return json_pack(
        "{ss ss ss so* so* so* sI sI sO so so* so*}", "job_id", build->id, "template_name",
        build->name, "state", build_state_names[state], "content_hash",
        build->digest[0] ? json_sprintf("sha256:%s", build->digest) : NULL, "error",
        build->error[0] ? json_repaired_string(text_slice(build->error)) : NULL, "failed_step",
        build->failed_step ? json_integer(build->failed_step) : NULL, "steps_run",
        (json_int_t)build->steps_run, "steps_cached", (json_int_t)build->steps_cached, "tags",
        build->tags, "created_at", render_time(build->created_at), "started_at",
        time_if_set(build->started_at), "completed_at", time_if_set(build->completed_at));
}

static bool create_build(struct call *call)
{
    json_auto_t *body = NULL;
    autobuildrequest struct build_request request = {0};
    autobuild struct build build = {0};
    if (!call_read_json(call, &body) || !parse_build(body, &request, &call->problem) ||
        !check_template_name_free(call->control, &call->caller, call->template_name,
                                  &call->problem))
        return false;
    const struct build_target target = {call->template_name, request.tags};
    return control_create_build(call->control, &call->caller, &target, &request.order, &build,
                                &call->problem.why) &&
           call_respond(call, STATUS_ACCEPTED,
                        json_pack("{ss ss}", "job_id", build.id, "template_name", build.name));
}

static bool read_build(struct call *call, struct build_reading *reading, struct build *out)
{
    int64_t wait_ms = call_preferred_wait_ms(call);
    reading->patience = wait_within(call_wait(call), MAX_OF(wait_ms, 0));
    return control_get_build(call->control, &call->caller, call->template_name, call->build_id,
                             reading, out, &call->problem.why.error);
}

static bool get_build(struct call *call)
{
    autobuild struct build build = {0};
    return read_build(call, &(struct build_reading){0}, &build) &&
           call_respond(call, STATUS_OK, render_build(&build));
}

static void add_line(void *lines, const struct build_line *line)
{
    json_array_append_new(lines, json_pack("{sI so sI ss so}", "seq", (json_int_t)line->seq, "at",
                                           render_time(line->at), "step", (json_int_t)line->step,
                                           "kind", build_line_kind_names[line->kind], "text",
                                           json_repaired_string(text_slice(line->text))));
}

static bool get_build_log(struct call *call)
{
    uint64_t after = 0, limit = 0;
    if (!call_query_number(call, "after", INT64_MAX, &after) ||
        !call_query_number(call, "limit", UINT16_MAX, &limit))
        return false;
    json_auto_t *lines = json_array();
    autobuild struct build build = {0};
    struct build_reading reading = {
        (int64_t)after, limit ? MIN_OF(limit, LINES_MAX) : LINES_DEFAULT, add_line, lines};
    return read_build(call, &reading, &build) &&
           call_respond(call, STATUS_OK,
                        json_pack("{sO so}", "data", lines, "build", render_build(&build)));
}

static bool add_build(void *page, const struct build *build)
{
    return page_add(page, build->id, render_build(build));
}

static bool respond_with_builds(struct call *call, const char *list, const char *name)
{
    autopage struct page page = {0};
    return page_open(call, list, &page) &&
           control_list_builds(call->control, &call->caller, name, page.after, page.limit + 1,
                               add_build, &page, &call->problem.why.error) &&
           page_respond(call, &page);
}

static bool list_all_builds(struct call *call)
{
    return respond_with_builds(call, "builds", NULL);
}

static bool list_builds(struct call *call)
{
    /* It ties a cursor to the template, and fits where a name may not. */
    char name_digest[DIGEST_SIZE];
    digest_bytes(name_digest, text_slice(call->template_name));
    autofree char *list = must_format("builds %s", name_digest);
    struct template_reference parts;
    return template_parse_reference(call->template_name, &parts, &call->problem.why.error) &&
           (text_equal(parts.name, call->template_name) ||
            reject(&call->problem, STATUS_BAD_REQUEST,
                   "name the template without a tag or a digest")) &&
           respond_with_builds(call, list, call->template_name);
}

static bool cancel_build(struct call *call)
{
    return control_cancel_build(call->control, &call->caller, call->template_name, call->build_id,
                                &call->problem.why.error) &&
           call_respond_ok(call);
}

const struct route build_routes[] = {
    {"POST", BLOBS, NULL, put_blob},
    {"PUT", BLOBS "/{sha256}", NULL, put_blob},
    {"GET", BLOBS "/{sha256}", NULL, get_blob},
    {"GET", "/admin/api/v1/builds", NULL, list_all_builds},
    {"POST", BUILDS, NULL, create_build},
    {"GET", BUILDS, NULL, list_builds},
    {"GET", BUILDS "/{job_id}", NULL, get_build},
    {"POST", BUILDS "/{job_id}", "cancel", cancel_build},
    {"GET", BUILDS "/{job_id}/logs", NULL, get_build_log},
    {0},
};
