#include "control/cluster/import.h"

#include "base/clock.h"
#include "control/cluster/archive.h"
#include "control/cluster/objects.h"
#include "node/layout.h"
#include "store/imports.h"
#include "store/templates.h"

enum {
    RESTLESS_TOLD_MAX = 20, /* of each kind */
    BUCKET_CHECK_MS = 30 * 1000,
};

struct import {
    const struct import_options *options;
    struct import_totals *totals;
    struct store *source, *target;
    struct names statements;
    struct cluster_keys keys;
    struct bucket *bucket;
    struct library library; /* the source's blobs, with the target's records */
    struct holdings holdings;
};

static void import_close(struct import *import)
{
    library_close(&import->library);
    bucket_close(import->bucket);
    store_close(import->source);
    store_close(import->target);
    names_free(&import->statements);
    cluster_keys_free(&import->keys);
    free(import->holdings.item);
}

static bool check_at_rest(struct import *import, struct error *err)
{
    autonames struct names restless = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(import->source, ACCESS_READ, &tx, err) ||
        !store_list_restless(&tx, RESTLESS_TOLD_MAX, &restless, err))
        return false;
    for (size_t i = 0; i < restless.count; i++)
        import->options->tell(restless.name[i]);
    return !restless.count ||
           fail(err, ERR_PRECONDITION,
                "only what is at rest can move. Start the machine's server, let its operations "
                "and builds end, `airlock suspend` or `airlock stop` its sandboxes, stop the "
                "server, and import again");
}

static bool check_empty(struct transaction *tx, struct error *err)
{
    struct import_record earlier = {0};
    bool served = false;
    if ((!store_get_import(tx, &earlier, err) && err->kind != ERR_NOT_FOUND) ||
        !store_has_orgs(tx, &served, err))
        return false;
    if (earlier.completed_at)
        return fail(err, ERR_CONFLICT,
                    "a machine has already been imported into this database: start the cluster, "
                    "or use a new database and bucket");
    return !served || fail(err, ERR_CONFLICT,
                           "this database has a cluster's records: import into a new one, before "
                           "any member starts on it");
}

static bool open_target(struct import *import, struct error *err)
{
    const struct import_options *options = import->options;
    autorollback struct transaction tx = {0};
    if (!store_open(options->database, &import->target, err) ||
        !store_begin(import->target, ACCESS_READ, &tx, err) || !check_empty(&tx, err))
        return false;
    store_rollback(&tx);
    if (!cluster_keys_open(import->target, options->join_token, options->data_folder, &import->keys,
                           err) ||
        !bucket_open(options->blobs, import->keys.bucket, &import->bucket, err) ||
        !bucket_check(import->bucket, wait_within(options->wait, BUCKET_CHECK_MS), err))
        return false;
    import->library.store = import->target;
    library_join(&import->library, import->bucket, NULL, options->wait.cancel_fd);
    /* Not by library_open, which would tidy the folder. */
    return file_open(options->data_folder, BLOBS_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW,
                     &import->library.folder, err);
}

static bool keep_members_out(struct import *import, struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin(import->target, ACCESS_PROMISE, &tx, err) && check_empty(&tx, err) &&
           store_put_import(&tx, &(struct import_record){.started_at = clock_wall_ms()}, err) &&
           store_commit(&tx, err);
}

static void add_named_blobs(void *digests, const json_t *manifest)
{
    const char *const named[] = {json_text_at(manifest, "rootfs"),
                                 json_text_at(manifest, "startup")};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (named[i] && digest_valid(named[i]))
            names_add(digests, named[i]);
}

/* A single machine has no note of the stock template's image. The bucket keeps only what has. */
static bool prepare_source(struct import *import, struct names *blobs, struct error *err)
{
    autonames struct names named = {0};
    autorollback struct transaction tx = {0};
    if (!store_begin(import->source, ACCESS_NOTE, &tx, err) || !store_leave_node(&tx, err) ||
        !store_list_manifests(&tx, add_named_blobs, &named, err))
        return false;
    for (size_t i = 0; i < named.count; i++)
        if (!store_note_blob(&tx, named.name[i], true, err))
            return false;
    return store_list_blobs(&tx, blobs, err) && store_list_holdings(&tx, &import->holdings, err) &&
           store_commit(&tx, err);
}

/* A crash may leave a note of a blob that never got its name, and a cache may do without any. */
static bool pass_over_blob(struct import *import, const char *digest, struct error *err)
{
    autofree char *news = must_format("the blob %s has no file, and is left out", digest);
    import->options->tell(news);
    autorollback struct transaction tx = {0};
    return store_begin(import->source, ACCESS_NOTE, &tx, err) &&
           store_uncache_blob(&tx, digest, err) && store_forget_blob(&tx, digest, err) &&
           store_commit(&tx, err);
}

static bool ship_blobs(struct import *import, const struct names *blobs, struct error *err)
{
    for (size_t i = 0; i < blobs->count; i++) {
        const char *digest = blobs->name[i];
        autofree char *news = must_format("blob %zu of %zu: %s", i + 1, blobs->count, digest);
        if (!digest_valid(digest) || !file_exists(import->library.folder, digest)) {
            if (!pass_over_blob(import, digest, err))
                return false;
            continue;
        }
        import->options->tell(news);
        if (!object_ship_blob(&import->library, digest, 0, import->options->wait, err))
            return fail_wrap(err, "copy the blob %s", digest);
        import->totals->blobs++;
    }
    return true;
}

static bool ship_machine(struct import *import, struct holding *holding, struct error *err)
{
    if (!id_valid(holding->machine_id, MACHINE_ID_PREFIX))
        return fail(err, ERR_PRECONDITION, "the record of %s is damaged", holding->id);
    if (!archive_save_from(&import->library, import->options->data_folder, holding->org_id,
                           holding->machine_id, holding->archive_id, import->options->wait, err))
        return err->kind == ERR_NOT_FOUND || err->kind == ERR_UNUSABLE
                   ? fail_wrap(err, "%s cannot move, so delete it on the machine", holding->id)
                   : fail_wrap(err, "copy %s", holding->id);
    ++*(holding->is_checkpoint ? &import->totals->checkpoints : &import->totals->sandboxes);
    autorollback struct transaction tx = {0};
    return store_begin(import->source, ACCESS_NOTE, &tx, err) &&
           store_give_archive(&tx, holding, err) && store_commit(&tx, err);
}

static bool ship_machines(struct import *import, struct error *err)
{
    const struct holdings *list = &import->holdings;
    for (size_t i = 0; i < list->count; i++) {
        autofree char *news =
            must_format("machine %zu of %zu: %s", i + 1, list->count, list->item[i].id);
        import->options->tell(news);
        if (!ship_machine(import, &list->item[i], err))
            return false;
    }
    return true;
}

static bool publish(struct import *import, struct error *err)
{
    struct import_record record;
    autorollback struct transaction from = {0};
    autorollback struct transaction to = {0};
    if (!store_begin(import->source, ACCESS_READ, &from, err) ||
        !store_begin(import->target, ACCESS_PROMISE, &to, err) || !check_empty(&to, err) ||
        !store_get_import(&to, &record, err) ||
        !store_copy_records(&from, &to, &import->statements, &import->totals->records, err))
        return false;
    for (size_t i = 0; i < import->holdings.count; i++)
        if (!store_keep_archive(&to, import->holdings.item[i].archive_id, err))
            return false;
    record.completed_at = clock_wall_ms();
    return store_put_import(&to, &record, err) && store_commit(&to, err);
}

bool cluster_import(const struct import_options *options, struct import_totals *totals,
                    struct error *err)
{
    __attribute__((cleanup(import_close))) struct import import = {
        .options = options,
        .totals = totals,
        .library = {.folder = -1,
                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                    .claims_mutex = PTHREAD_MUTEX_INITIALIZER},
    };
    autonames struct names blobs = {0};
    if (!store_open(options->records_path, &import.source, err) || !check_at_rest(&import, err) ||
        !prepare_source(&import, &blobs, err) || !open_target(&import, err) ||
        !keep_members_out(&import, err))
        return false;
    return (ship_blobs(&import, &blobs, err) && ship_machines(&import, err) &&
            publish(&import, err)) ||
           fail_wrap(err, "the import is unfinished, and members wait until it is run again");
}
