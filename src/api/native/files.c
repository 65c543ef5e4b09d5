/* The table of the file routes, and those that carry no contents. */
#include "api/native/files.h"

#include "api/fields.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/text.h"
#include "control/check.h"

#define FILES SANDBOX_PATH "/files"

enum {
    LIST_MAX_ENTRIES = 10000,
    UNBROKEN_MS = 30 * 1000,
};

bool field_path(const json_t *object, const char *name, const char **out, struct problem *problem)
{
    return field_required_text(object, name, out, problem) &&
           check_guest_path(*out, name, &problem->why);
}

bool files_visit(struct call *call, struct visit *out)
{
    return control_visit(call->control, &call->caller, call->sandbox_id, out, call_wait(call),
                         &call->problem.why);
}

struct file_place files_place(const struct visit *visit, const char *path, const char *user)
{
    return visit_place(visit, path, user && user[0] ? user : NULL);
}

bool files_take_turn(struct call *call, json_t *request, struct file_turn *out)
{
    struct request_key key = call_key(call, request);
    json_decref(request);
    autofree char *scoped = must_format("%s %s %s", call->caller.org_id, call->sandbox_id, key.key);
    digest_bytes(key.key, text_slice(scoped));
    if (control_shares_turns(call->control))
        return control_take_turn(call->control, &call->caller, &key, &out->shared, &out->repeats,
                                 call_wait(call), &call->problem.why);
    return file_turn_begin(&key, clock_steady_ms(), out, call_wait(call), &call->problem.why);
}

struct wait files_unbroken_wait(void)
{
    return wait_for(UNBROKEN_MS);
}

bool files_refused(struct call *call)
{
    struct problem *problem = &call->problem;
    const struct error *err = &problem->why.error;
    if (err->kind == ERR_NOT_FOUND)
        problem->resource = "path";
    else if (err->sys == EUSERS)
        problem->why.field = "user";
    else if (err->sys == E2BIG)
        problem->status = STATUS_BAD_REQUEST;
    return false;
}

bool files_failed(struct call *call, const struct visit *visit)
{
    visit_failed(visit, &call->problem.why);
    return files_refused(call);
}

void files_add_entry(void *array, const struct file_info *info)
{
    static const char *const types[] = {[FILE_TYPE_OTHER] = "other",
                                        [FILE_TYPE_REGULAR] = "file",
                                        [FILE_TYPE_FOLDER] = "directory",
                                        [FILE_TYPE_LINK] = "symlink"};
    const struct slice path = info->path;
    const uint8_t *slash = memrchr(path.data, '/', path.size);
    const struct slice name = {slash + 1, path.size - (size_t)(slash + 1 - path.data)};
    const bool link = info->type == FILE_TYPE_LINK;
    char modified[TIMESTAMP_SIZE];
    clock_format(modified, info->modified_ns / NS_PER_MS);
    json_t *entry =
        json_pack("{so so ss sI sI sI sI sI ss so?}", "path", json_repaired_string(path), "name",
                  json_repaired_string(name.size ? name : path), "file_type", types[info->type],
                  "size_bytes", (json_int_t)info->size, "mode", (json_int_t)info->mode, "owner_uid",
                  (json_int_t)info->uid, "owner_gid", (json_int_t)info->gid, "link_count",
                  (json_int_t)info->link_count, "modified_at", modified, "symlink_target",
                  link ? json_repaired_string(info->link_text) : NULL);
    if (link)
        json_object_update_new(entry,
                               json_pack("{ss sI}", "target_file_type", types[info->target_type],
                                         "target_mode", (json_int_t)info->target_mode));
    json_array_append_new(array, entry);
}

/* Reads the body, and the two fields that most have. */
static bool read_place(struct call *call, const char *path_name, json_t **body,
                       struct file_place *out)
{
    return call_read_json(call, body) && field_path(*body, path_name, &out->path, &call->problem) &&
           field_text(*body, "user", &out->user, &call->problem);
}

static bool reach(struct call *call, struct visit *visit, struct file_place *place)
{
    if (!files_visit(call, visit))
        return false;
    *place = files_place(visit, place->path, place->user);
    return true;
}

static bool stat_file(struct call *call)
{
    json_auto_t *body = NULL, *entries = json_array();
    struct file_place place = {0};
    autovisit struct visit visit = {0};
    if (!read_place(call, "path", &body, &place) || !reach(call, &visit, &place))
        return false;
    const struct file_visitor visitor = {files_add_entry, entries};
    if (!guest_stat(visit.link.fd, &place, &visitor, visit.wait, &call->problem.why.error))
        return files_failed(call, &visit);
    return call_respond(call, STATUS_OK, json_pack("{sO}", "entry", json_array_get(entries, 0)));
}

static bool list_files(struct call *call)
{
    json_auto_t *body = NULL, *entries = json_array();
    struct file_place place = {0};
    json_int_t depth = 1;
    autovisit struct visit visit = {0};
    if (!read_place(call, "path", &body, &place) ||
        !field_integer(body, "depth", &depth, &call->problem))
        return false;
    if (depth < 1)
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "depth", "depth must be 1 or more");
    if (!reach(call, &visit, &place))
        return false;
    const struct file_visitor visitor = {files_add_entry, entries};
    if (!guest_list(visit.link.fd, &place, (uint32_t)MIN_OF(depth, UINT32_MAX), LIST_MAX_ENTRIES,
                    &visitor, call_wait(call), &call->problem.why.error))
        return files_failed(call, &visit);
    return call_respond(call, STATUS_OK, json_pack("{sO}", "entries", entries));
}

/* For the two routes that have one flag, and always run again. */
static bool begin_flagged(struct call *call, const char *name, bool *flag, json_t **body,
                          struct file_place *place)
{
    autoturn struct file_turn turn = {0};
    return read_place(call, "path", body, place) && field_flag(*body, name, flag, &call->problem) &&
           files_take_turn(call, json_pack("[s s? b]", place->path, place->user, *flag), &turn);
}

static bool make_folder(struct call *call)
{
    json_auto_t *body = NULL;
    struct file_place place = {0};
    bool parents = true;
    autovisit struct visit visit = {0};
    struct error *err = &call->problem.why.error;
    if (!begin_flagged(call, "parents", &parents, &body, &place) || !reach(call, &visit, &place))
        return false;
    if (!guest_make_folder(visit.link.fd, &place, parents, NULL, visit.wait, err) &&
        err->kind != ERR_CONFLICT)
        return files_failed(call, &visit);
    return call_respond_ok(call);
}

static bool remove_file(struct call *call)
{
    json_auto_t *body = NULL;
    struct file_place place = {0};
    bool recursive = false;
    autovisit struct visit visit = {0};
    if (!begin_flagged(call, "recursive", &recursive, &body, &place) ||
        !reach(call, &visit, &place))
        return false;
    if (!guest_remove(visit.link.fd, &place, recursive, call_wait(call), &call->problem.why.error))
        return files_failed(call, &visit);
    return call_respond_ok(call);
}

static bool rename_file(struct call *call)
{
    json_auto_t *body = NULL;
    struct file_place place = {0};
    const char *new_path = NULL;
    autoturn struct file_turn turn = {0};
    autovisit struct visit visit = {0};
    if (!read_place(call, "old_path", &body, &place) ||
        !field_path(body, "new_path", &new_path, &call->problem) ||
        !files_take_turn(call, json_pack("[s s? s]", place.path, place.user, new_path), &turn))
        return false;
    if (turn.repeats)
        return call_respond_ok(call);
    if (!reach(call, &visit, &place))
        return false;
    if (!guest_rename(visit.link.fd, &place, new_path, false, NULL, files_unbroken_wait(),
                      &call->problem.why.error))
        return files_failed(call, &visit);
    file_turn_succeeded(&turn, clock_steady_ms());
    return call_respond_ok(call);
}

const struct route file_routes[] = {
    {"POST", FILES ":stat", NULL, stat_file, READS_GUEST},
    {"POST", FILES ":list", NULL, list_files, READS_GUEST},
    {"POST", FILES ":read", NULL, read_file, READS_GUEST},
    {"POST", FILES ":write", NULL, write_file, .needs_key = true},
    {"POST", FILES ":write_batch", NULL, write_files, .needs_key = true},
    {"POST", FILES ":mkdir", NULL, make_folder, .needs_key = true},
    {"POST", FILES ":remove", NULL, remove_file, .needs_key = true},
    {"POST", FILES ":rename", NULL, rename_file, .needs_key = true},
    {"GET", FILES "/content", NULL, get_content, READS_GUEST},
    {"PUT", FILES "/content", NULL, put_content},
    {"GET", FILES "/archive", NULL, get_archive, READS_GUEST},
    {"PUT", FILES "/archive", NULL, put_archive},
    {0},
};
