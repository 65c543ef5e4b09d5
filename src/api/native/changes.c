/* The list of files that have changed in a sandbox. Its agent keeps it; here it is only asked. */
#include "wire/changes.h"

#include "api/fields.h"
#include "api/native/files.h"
#include "api/render.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "control/check.h"

#include <inttypes.h>

#define CURSOR_PREFIX "cc1_"

/* What tools write in bulk. */
static const char *const default_excludes[] = {
    ".git",    ".hg",         ".svn",          "node_modules", ".npm",   ".pnpm-store",
    ".next",   "__pycache__", "*.pyc",         ".venv",        "venv",   "site-packages",
    ".tox",    ".mypy_cache", ".pytest_cache", ".ruff_cache",  ".cache", ".cargo",
    ".rustup", ".gradle",     ".m2",
};

static json_t *time_or_null(int64_t wall_ns)
{
    char text[TIMESTAMP_SIZE];
    clock_format(text, wall_ns / NS_PER_MS);
    return wall_ns ? json_string(text) : json_null();
}

static json_t *status_object(const struct change_status *status)
{
    return json_pack("{sb so}", "monitoring_enabled", status->enabled, "observed_since",
                     time_or_null(status->observed_since_ns));
}

static bool read_list(const json_t *body, const char *name, size_t max_count, size_t max_size,
                      struct names *out, struct problem *problem)
{
    json_t *list = NULL;
    if (!field_text_list(body, name, &list, problem))
        return false;
    if (json_array_size(list) > max_count)
        return reject_field(problem, STATUS_BAD_REQUEST, name, "%s may have at most %zu entries",
                            name, max_count);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *text = json_string_value(json_array_get(list, i));
        size_t size = json_string_length(json_array_get(list, i)), plain = 0;
        while ((uint8_t)text[plain] >= ' ' && text[plain] != '\x7f')
            plain++;
        if (!size || size > max_size || plain < size)
            return reject_field(problem, STATUS_BAD_REQUEST, name,
                                "%s[%zu] must have 1 to %zu bytes, and no control characters", name,
                                i, max_size);
        names_add(out, text);
    }
    return true;
}

static bool read_globs(const json_t *body, const char *name, struct names *out,
                       struct problem *problem)
{
    if (!read_list(body, name, CHANGE_GLOBS_MAX, CHANGE_GLOB_MAX_SIZE, out, problem))
        return false;
    for (size_t i = 0; i < out->count; i++)
        if (out->name[i][0] == '!')
            return reject_field(problem, STATUS_BAD_REQUEST, name,
                                "%s[%zu] begins with !, but a glob cannot be negated", name, i);
    return true;
}

static bool read_object(struct call *call, json_t **out)
{
    return call_read_optional_json(call, out) && require_object(*out, &call->problem);
}

static bool enable_changes(struct call *call)
{
    struct problem *problem = &call->problem;
    json_auto_t *body = NULL;
    autonames struct names roots = {0};
    autonames struct names included = {0};
    autonames struct names excluded = {0};
    const char *user = NULL;
    bool enabled = true, use_default_excludes = true;
    if (!read_object(call, &body) || !field_flag(body, "enabled", &enabled, problem) ||
        !field_flag(body, "use_default_excludes", &use_default_excludes, problem) ||
        !field_text(body, "user", &user, problem) ||
        !read_list(body, "roots", CHANGE_ROOTS_MAX, GUEST_PATH_MAX_SIZE, &roots, problem) ||
        !read_globs(body, "include_globs", &included, problem) ||
        !read_globs(body, "exclude_globs", &excluded, problem))
        return false;
    for (size_t i = 0; i < roots.count; i++)
        if (!check_guest_path(roots.name[i], "roots", &problem->why))
            return false;
    if (!enabled)
        return reject_field(problem, STATUS_BAD_REQUEST, "enabled",
                            "enabled must be true; files:changes_disable turns tracking off");
    for (size_t i = 0; use_default_excludes && i < COUNT_OF(default_excludes); i++)
        names_add(&excluded, default_excludes[i]);

    autovisit struct visit visit = {0};
    if (!files_visit(call, &visit))
        return false;
    const struct file_place place = files_place(&visit, "", user);
    const struct change_tracking tracking = {(const char *const *)roots.name,
                                             (const char *const *)included.name,
                                             (const char *const *)excluded.name};
    struct change_status status;
    /* A large tree takes longer than an ordinary answer may. */
    if (!changes_enable(visit.link.fd, &place, &tracking, &status, call_wait(call),
                        &problem->why.error))
        return files_failed(call, &visit);
    return call_respond(call, STATUS_OK, status_object(&status));
}

static bool disable_changes(struct call *call)
{
    autovisit struct visit visit = {0};
    if (!files_visit(call, &visit))
        return false;
    if (!changes_disable(visit.link.fd, visit.wait, &call->problem.why.error))
        return visit_failed(&visit, &call->problem.why);
    return call_respond(call, STATUS_OK, status_object(&(struct change_status){0}));
}

static bool read_query(const json_t *body, struct change_query *out, struct problem *problem)
{
    const char *since = NULL, *cursor = NULL;
    json_int_t window_seconds = 0;
    if (!field_integer(body, "window_seconds", &window_seconds, problem) ||
        !field_text(body, "since", &since, problem) ||
        !field_text(body, "cursor", &cursor, problem))
        return false;
    bool has_window = json_is_integer(json_object_get(body, "window_seconds"));
    if (has_window + (since != NULL) + (cursor != NULL) > 1)
        return reject(problem, STATUS_BAD_REQUEST,
                      "give at most one of window_seconds, since and cursor");
    if (has_window && window_seconds < 1)
        return reject_field(problem, STATUS_BAD_REQUEST, "window_seconds",
                            "window_seconds must be at least 1");
    int64_t since_ms = 0;
    if (since && !clock_parse(since, &since_ms))
        return reject_field(problem, STATUS_BAD_REQUEST, "since",
                            "since must be a time such as 2030-01-31T12:00:00Z");
    uint64_t cursor_ns = 0;
    if (cursor && (!text_starts(cursor, CURSOR_PREFIX) ||
                   !text_to_number(cursor + strlen(CURSOR_PREFIX), INT64_MAX, &cursor_ns)))
        return reject_field(problem, STATUS_BAD_REQUEST, "cursor",
                            "cursor is not one that files:modified gave");
    out->window_ns = MIN_OF(window_seconds, INT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
    out->after_ns =
        since_ms > 0 ? MIN_OF(since_ms, INT64_MAX / NS_PER_MS) * NS_PER_MS - 1 : (int64_t)cursor_ns;
    return true;
}

static void add_file(void *files, const struct file_change *change)
{
    json_t *kinds = json_array();
    for (size_t type = 0; type < COUNT_OF(file_event_names); type++)
        if (change->types & 1U << type)
            json_array_append_new(kinds, json_string(file_event_names[type]));
    json_array_append_new(files,
                          json_pack("{so so so so}", "path", json_repaired_string(change->name),
                                    "root", json_repaired_string(change->root), "last_modified_at",
                                    time_or_null(change->at_ns), "kinds", kinds));
}

static bool list_modified(struct call *call)
{
    json_auto_t *body = NULL;
    json_auto_t *files = json_array();
    autovisit struct visit visit = {0};
    struct change_query query = {0};
    struct change_status status;
    if (!read_object(call, &body) || !read_query(body, &query, &call->problem) ||
        !files_visit(call, &visit))
        return false;
    if (!changes_list(visit.link.fd, &query, add_file, files, &status, visit.wait,
                      &call->problem.why.error))
        return visit_failed(&visit, &call->problem.why);
    /* What happened between an earlier list's end and this one's start, nobody saw. */
    bool from_earlier_list =
        json_text_at(body, "cursor") && query.after_ns < status.observed_since_ns;
    json_t *answer = status_object(&status);
    json_object_update_new(
        answer, json_pack("{sO so so sb}", "files", files, "retained_since",
                          time_or_null(status.retained_since_ns), "cursor",
                          status.enabled ? json_sprintf(CURSOR_PREFIX "%" PRId64, status.cursor_ns)
                                         : json_null(),
                          "overflowed", status.overflowed || from_earlier_list));
    return call_respond(call, STATUS_OK, answer);
}

const struct route change_routes[] = {
    {"POST", SANDBOX_PATH "/files:changes_enable", NULL, enable_changes, .needs_key = true},
    {"POST", SANDBOX_PATH "/files:changes_disable", NULL, disable_changes, .needs_key = true},
    {"POST", SANDBOX_PATH "/files:modified", NULL, list_modified, READS_GUEST},
    {0},
};
