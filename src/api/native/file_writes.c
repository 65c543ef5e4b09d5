/* The writes whose contents come in JSON. */
#include "api/fields.h"
#include "api/native/files.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/digest.h"

#include <string.h>

enum {
    WRITE_MAX_SIZE = 16 * MIB,
    WRITE_BODY_MAX_SIZE = 23134210,
    BATCH_MAX_ENTRIES = 256,
    BATCH_MAX_SIZE = 3 * MIB, /* of data and paths */
    BATCH_BODY_MAX_SIZE = 6553600,
    /* Each of these is in memory up to three times over, so the others wait their turn. */
    LARGE_BODY_SIZE = 2 * MIB,
    LARGE_BODIES_MAX = 16,
    LARGE_BODY_WAIT_MS = 30 * 1000,
    LARGE_BODY_RETRY_MS = 20,
};

struct write {
    const char *path;
    struct buf data;
    bool append;
};

struct writes {
    json_t *body;
    const char *user;
    bool parents, appends, large;
    struct write item[BATCH_MAX_ENTRIES];
    size_t count;
};

static _Atomic int large_bodies;

#define autowrites __attribute__((cleanup(writes_free)))

static void writes_free(struct writes *writes)
{
    for (size_t i = 0; i < writes->count; i++)
        buf_free(&writes->item[i].data);
    json_decref(writes->body);
    large_bodies -= writes->large;
}

static bool await_room(struct call *call, struct writes *writes)
{
    const struct http_head *head = call->exchange->head;
    if (!head->chunked && head->content_length <= LARGE_BODY_SIZE)
        return true;
    struct error *err = &call->problem.why.error;
    const struct wait wait = wait_within(call_wait(call), LARGE_BODY_WAIT_MS);
    while (++large_bodies > LARGE_BODIES_MAX) {
        large_bodies--;
        if (!wait_sleep(LARGE_BODY_RETRY_MS, wait, err))
            return err->kind == ERR_TIMEOUT &&
                   fail(err, ERR_LIMIT,
                        "%d large writes are running; files/content has no such limit",
                        LARGE_BODIES_MAX);
    }
    writes->large = true;
    return true;
}

static bool read_request(struct call *call, size_t max_size, struct writes *out)
{
    return await_room(call, out) && call_read_large_json(call, max_size, &out->body) &&
           field_text(out->body, "user", &out->user, &call->problem) &&
           field_flag(out->body, "parents", &out->parents, &call->problem);
}

static bool add_write(const json_t *entry, struct writes *writes, struct problem *problem)
{
    struct write *write = &writes->item[writes->count++];
    json_t *data = NULL;
    if (!field_path(entry, "path", &write->path, problem) ||
        !field_required(entry, "data_base64", problem) ||
        !field_value(entry, "data_base64", JSON_STRING, &data, problem) ||
        !field_flag(entry, "append", &write->append, problem))
        return false;
    writes->appends |= write->append;
    const struct slice text = {(const uint8_t *)json_string_value(data), json_string_length(data)};
    return base64_decode(&write->data, text) ||
           reject_field(problem, STATUS_BAD_REQUEST, "data_base64",
                        "data_base64 must be standard, padded base64");
}

static json_t *describe(const struct writes *writes)
{
    json_t *described = json_pack("[s? b]", writes->user, writes->parents);
    for (const struct write *write = writes->item; write < writes->item + writes->count; write++) {
        char digest[DIGEST_SIZE];
        digest_bytes(digest, buf_slice(&write->data));
        json_array_append_new(described, json_pack("[s s b]", write->path, digest, write->append));
    }
    return described;
}

static bool perform(struct call *call, const struct writes *writes)
{
    autoturn struct file_turn turn = {0};
    autovisit struct visit visit = {0};
    if (!files_take_turn(call, describe(writes), &turn))
        return false;
    if (turn.repeats)
        return true;
    if (!files_visit(call, &visit))
        return false;
    struct error *err = &call->problem.why.error;
    const struct wait wait = writes->appends ? files_unbroken_wait() : call_wait(call);
    autoupload struct upload upload = {0};
    for (const struct write *write = writes->item; write < writes->item + writes->count; write++) {
        const struct file_place place = files_place(&visit, write->path, writes->user);
        const struct upload_request request = {.parents = writes->parents, .append = write->append};
        if (!upload_begin(visit.link.fd, &place, &request, &upload, wait, err) ||
            !upload_write(&upload, buf_slice(&write->data), wait, err) ||
            !upload_finish(&upload, NULL, wait, err))
            return files_failed(call, &visit);
    }
    file_turn_succeeded(&turn, clock_steady_ms());
    return true;
}

bool write_file(struct call *call)
{
    autowrites struct writes writes = {0};
    if (!read_request(call, WRITE_BODY_MAX_SIZE, &writes) ||
        !add_write(writes.body, &writes, &call->problem))
        return false;
    size_t size = writes.item[0].data.size;
    if (size > WRITE_MAX_SIZE)
        return reject_field(&call->problem, STATUS_BAD_REQUEST, "data_base64",
                            "a write has at most %d bytes; PUT files/content takes any size",
                            WRITE_MAX_SIZE);
    return perform(call, &writes) &&
           call_respond(call, STATUS_OK, json_pack("{sI}", "bytes_written", (json_int_t)size));
}

static bool add_entries(struct writes *writes, struct problem *problem)
{
    json_t *entries = NULL;
    if (!field_required(writes->body, "entries", problem) ||
        !field_value(writes->body, "entries", JSON_ARRAY, &entries, problem))
        return false;
    if (json_array_size(entries) > BATCH_MAX_ENTRIES)
        return reject_field(problem, STATUS_BAD_REQUEST, "entries",
                            "a batch has at most %d entries", BATCH_MAX_ENTRIES);
    size_t size = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (!add_write(json_array_get(entries, i), writes, problem))
            return fail_wrap(&problem->why.error, "entries[%zu]", i);
        size += writes->item[i].data.size + strlen(writes->item[i].path);
    }
    if (size > BATCH_MAX_SIZE)
        return reject_field(problem, STATUS_BAD_REQUEST, "entries",
                            "a batch's data and paths have at most %d bytes", BATCH_MAX_SIZE);
    return !writes->parents || !writes->appends ||
           reject_field(problem, STATUS_BAD_REQUEST, "parents",
                        "a batch that appends cannot also make parents");
}

bool write_files(struct call *call)
{
    autowrites struct writes writes = {0};
    return read_request(call, BATCH_BODY_MAX_SIZE, &writes) &&
           add_entries(&writes, &call->problem) && perform(call, &writes) &&
           call_respond(call, STATUS_OK,
                        json_pack("{sI}", "files_written", (json_int_t)writes.count));
}
