#include "control/cluster/objects.h"

#include "base/clock.h"
#include "base/fault.h"
#include "store/archives.h"

#include <sys/stat.h>

enum {
    NAME_RANDOM_SIZE = 16,
    /* An upload's last request may still be under way when it fails, and clocks differ. */
    FAILED_GRACE_MS = 5 * 60 * 1000,
    SILENT_GRACE_MS = HOUR_MS,
    RIVAL_POLL_MS = 500,
    REMOVE_AGAIN_MS = 10 * 60 * 1000,
};

bool object_find(struct library *library, const char *subject, struct stored_object *out,
                 struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(library->store, ACCESS_READ, &tx, err) &&
           store_find_object(&tx, subject, out, err);
}

/* All of these are promises: a later commit must not find an earlier one undone by a failover. */
static bool note(struct library *library, const struct shipment *shipment,
                 struct stored_object *object, bool *has_rival, struct error *err)
{
    uint8_t random[NAME_RANDOM_SIZE];
    char digits[2 * NAME_RANDOM_SIZE + 1];
    struct stat status;
    random_fill(random, sizeof(random));
    text_hex(digits, random, sizeof(random));
    text_format(object->name, sizeof(object->name), "%s/%s", shipment->folder, digits);
    object->size = fstat(shipment->files.fd[0], &status) == 0 ? status.st_size : 0;
    const int64_t given_up_at = clock_wall_ms() + UPLOAD_MAX_MS + SILENT_GRACE_MS;
    autorollback struct transaction tx = {0};
    if (!(shipment->patience_ms
              ? store_begin(library->store, ACCESS_PROMISE, &tx, err) &&
                    store_has_upload(&tx, shipment->subject, given_up_at - shipment->patience_ms,
                                     has_rival, err)
              : store_begin_for(library->store, ACCESS_PROMISE, "", &tx, err)))
        return false;
    return *has_rival || (store_note_object(&tx, shipment->subject, object, shipment->linger_ms,
                                            given_up_at, err) &&
                          store_commit(&tx, err) && store_sync(library->store, err));
}

static bool finish(struct library *library, const char *name, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin_for(library->store, ACCESS_PROMISE, "", &tx, err) &&
           store_finish_object(&tx, name, clock_wall_ms(), err) && store_commit(&tx, err);
}

/* If this fails too, the sweeper gives it up later. */
static void give_up(struct library *library, const char *name)
{
    struct error err;
    autorollback struct transaction tx = {0};
    IGNORE(store_begin_for(library->store, ACCESS_NOTE, "", &tx, &err) &&
           store_give_up_object(&tx, name, clock_wall_ms() + FAILED_GRACE_MS, &err) &&
           store_commit(&tx, &err));
}

static bool upload(struct library *library, const struct shipment *shipment, const char *name,
                   struct wait wait, struct error *err)
{
    wait = wait_within(wait, UPLOAD_MAX_MS);
    fault_point("object.noted");
    uint64_t sent = 0;
    if (!bucket_put(library->bucket, name, shipment->files, &sent, wait, err)) {
        give_up(library, name);
        return false;
    }
    fault_point("object.put");
    if (finish(library, name, err))
        return true;
    if (err->kind != ERR_NOT_FOUND)
        return false;
    /* The sweeper may have come before it was there. */
    IGNORE(bucket_remove(library->bucket, name, false, wait, err));
    return fail(err, ERR_UNAVAILABLE, "the upload of %s took too long", name);
}

bool object_ship(struct library *library, const struct shipment *shipment, struct wait wait,
                 struct error *err)
{
    struct stored_object object;
    autoclaim struct claim claim = {0};
    if (!claim_subject(library, "ship", shipment->subject, &claim, wait, err))
        return false;
    while (!object_find(library, shipment->subject, &object, err)) {
        bool has_rival = false;
        if (err->kind != ERR_NOT_FOUND)
            return false;
        if (!shipment->files.count)
            return fail(err, ERR_PRECONDITION, "the file %s is neither here nor in the bucket",
                        shipment->subject);
        if (!note(library, shipment, &object, &has_rival, err))
            return false;
        if (!has_rival)
            return upload(library, shipment, object.name, wait, err);
        if (!wait_sleep(RIVAL_POLL_MS, wait, err))
            return false;
    }
    return true;
}

bool object_ship_blob(struct library *library, const char *digest, int64_t linger_ms,
                      struct wait wait, struct error *err)
{
    autoclose int fd = -1;
    if (!blob_open(library->folder, digest, &fd, err) && err->sys != ENOENT)
        return false;
    const struct shipment shipment = {BLOB_OBJECTS, digest, {&fd, fd >= 0}, linger_ms};
    return object_ship(library, &shipment, wait, err);
}

bool object_fetch(struct library *library, const char *subject, struct object_files files,
                  unsigned *present, struct wait wait, struct error *err)
{
    struct stored_object object;
    if (!object_find(library, subject, &object, err))
        return err->kind == ERR_NOT_FOUND &&
               fail(err, ERR_PRECONDITION, "the bucket has no copy of %s", subject);
    return bucket_get(library->bucket, object.name, files, present, wait, err);
}

static bool mark(struct library *library, int64_t now, json_t *doomed, bool *more,
                 struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(library->store, ACCESS_PROMISE, &tx, err) &&
           store_expire_archives(&tx, now, more, err) && store_expire_holds(&tx, now, more, err) &&
           store_doom_objects(&tx, now, now + REMOVE_AGAIN_MS, doomed, more, err) &&
           store_commit(&tx, err) && store_sync(library->store, err);
}

static bool forget(struct library *library, const char *name, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin_for(library->store, ACCESS_NOTE, "", &tx, err) &&
           store_forget_object(&tx, name, err) && store_commit(&tx, err);
}

bool objects_sweep(struct library *library, int64_t now, bool *more, struct error *err)
{
    json_auto_t *doomed = json_object();
    if (!mark(library, now, doomed, more, err))
        return false;
    bool all_gone = true;
    const char *name = NULL;
    json_t *unfinished = NULL;
    json_object_foreach (doomed, name, unfinished) {
        fault_point("object.doomed");
        if (bucket_remove(library->bucket, name, json_is_true(unfinished), library->wait, err) &&
            forget(library, name, err))
            continue;
        /* One that the bucket will not let go of must not hold up the others. */
        if (err->kind != ERR_PRECONDITION)
            return false;
        all_gone = false;
    }
    return all_gone;
}

static bool expire_holds(struct library *library, bool *more, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(library->store, ACCESS_NOTE, &tx, err) &&
           store_expire_holds(&tx, clock_wall_ms(), more, err) && store_commit(&tx, err);
}

static bool release_blob(struct transaction *tx, const char *digest, uint64_t *freed,
                         struct error *err)
{
    struct stored_object object = {0};
    if (!store_find_object(tx, digest, &object, err) && err->kind != ERR_NOT_FOUND)
        return false;
    *freed += (uint64_t)object.size;
    return store_forget_blob(tx, digest, err) &&
           store_release_subject(tx, digest, clock_wall_ms(), err);
}

bool objects_release_blobs(struct library *library, uint64_t *freed, struct error *err)
{
    bool more = false;
    json_auto_t *garbage = json_object();
    autorollback struct transaction tx = {0};
    /* It looks first as a reader, since the transaction that acts keeps all writers waiting. */
    if (!expire_holds(library, &more, err) || !store_begin(library->store, ACCESS_READ, &tx, err) ||
        !library_list_unnamed(&tx, garbage, err))
        return false;
    store_rollback(&tx);
    if (!json_object_size(garbage))
        return true;
    json_object_clear(garbage);
    if (!store_begin(library->store, ACCESS_PROMISE, &tx, err) ||
        !library_list_unnamed(&tx, garbage, err))
        return false;
    const char *digest = NULL;
    json_t *value = NULL;
    json_object_foreach (garbage, digest, value)
        if (!release_blob(&tx, digest, freed, err))
            return false;
    return store_commit(&tx, err);
}
