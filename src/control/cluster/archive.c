/* An archive holds its own subject, which is its id, and those of its base's memory and its blobs.
 */
#include "control/cluster/archive.h"

#include "base/clock.h"
#include "base/fault.h"
#include "control/cluster/objects.h"
#include "node/layout.h"
#include "node/parts.h"
#include "node/traits.h"

#include <sys/stat.h>

enum {
    UNKEPT_MS = 24 * HOUR_MS
};

static bool record(struct library *library, const struct archive *archive,
                   const struct machine_parts *parts, struct error *err)
{
    autorollback struct transaction tx = {0};
    if (!store_begin_for(library->store, ACCESS_PROMISE, archive->org_id, &tx, err) ||
        !store_add_archive(&tx, archive, archive->created_at + UNKEPT_MS, err) ||
        !store_hold(&tx, archive->id, archive->id, 0, err) ||
        (archive->base_id[0] && !store_hold(&tx, archive->id, archive->base_id, 0, err)))
        return false;
    for (size_t i = 0; i < parts->blobs.count; i++)
        if (!store_hold(&tx, archive->id, parts->blobs.name[i], 0, err))
            return false;
    return store_commit(&tx, err);
}

static int64_t size_on_disk(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
}

static bool ship(struct library *library, struct archive *archive,
                 const struct machine_parts *parts, struct wait wait, struct error *err)
{
    for (size_t i = 0; i < parts->blobs.count; i++)
        if (!object_ship_blob(library, parts->blobs.name[i], SHARED_LINGER_MS, wait, err))
            return false;
    struct shipment memory = {"memories",
                              archive->base_id,
                              {&parts->memory, 1},
                              parts->shares_base ? SHARED_LINGER_MS : 0};
    struct shipment own = {"archives", archive->id, {parts->fd, PART_COUNT}};
    if ((archive->base_id[0] && !object_ship(library, &memory, wait, err)) ||
        !object_ship(library, &own, wait, err))
        return false;
    archive->size = size_on_disk(parts->memory);
    for (size_t i = 0; i < PART_COUNT; i++)
        archive->size += size_on_disk(parts->fd[i]);
    return true;
}

static bool settle(struct library *library, const struct archive *archive, bool whole,
                   struct error *err)
{
    autorollback struct transaction tx = {0};
    return store_begin_for(library->store, ACCESS_NOTE, archive->org_id, &tx, err) &&
           (whole ? store_size_archive(&tx, archive->id, archive->size, err)
                  : store_drop_archive(&tx, archive->id, err)) &&
           store_commit(&tx, err);
}

static bool save_parts(struct library *library, const char *org_id,
                       const struct machine_parts *parts, char archive_id[ID_SIZE],
                       struct wait wait, struct error *err)
{
    autoarchive struct archive archive = {.needs = parts->base_id[0] ? traits_to_json(&parts->needs)
                                                                     : NULL,
                                          .created_at = clock_wall_ms()};
    id_new(archive.id, ARCHIVE_ID_PREFIX);
    text_copy(archive.org_id, ID_SIZE, org_id);
    text_copy(archive.base_id, ID_SIZE, parts->base_id);
    if (!record(library, &archive, parts, err))
        return false;
    if (!ship(library, &archive, parts, wait, err)) {
        IGNORE(settle(library, &archive, false, &(struct error){0}));
        return false;
    }
    fault_point("archive.shipped");
    return settle(library, &archive, true, err) && text_copy(archive_id, ID_SIZE, archive.id);
}

bool archive_save(struct control *control, const char *org_id, const char *machine_id,
                  char archive_id[ID_SIZE], struct wait wait, struct error *err)
{
    autoparts struct machine_parts parts = machine_parts_none();
    return control->node->op->open_parts(control->node, machine_id, &parts, err) &&
           save_parts(&control->library, org_id, &parts, archive_id, wait, err);
}

bool archive_save_from(struct library *library, int data_folder, const char *org_id,
                       const char *machine_id, char archive_id[ID_SIZE], struct wait wait,
                       struct error *err)
{
    autoclose int machines = -1;
    autoparts struct machine_parts parts = machine_parts_none();
    return file_open(data_folder, MACHINES_FOLDER, O_RDONLY | O_DIRECTORY, &machines, err) &&
           machine_open_parts(machines, machine_id, &parts, err) &&
           save_parts(library, org_id, &parts, archive_id, wait, err);
}

struct fetching {
    struct library *library;
    const char *subject;
    struct wait wait;
};

static bool fill(void *context, const int *fds, size_t count, unsigned *present, struct error *err)
{
    const struct fetching *fetching = context;
    return object_fetch(fetching->library, fetching->subject, (struct object_files){fds, count},
                        present, fetching->wait, err);
}

static bool load_memory(struct control *control, const char *base_id, struct wait wait,
                        struct error *err)
{
    struct fetching fetching = {&control->library, base_id, wait};
    autoclaim struct claim claim = {0};
    return claim_subject(&control->library, "fetch", base_id, &claim, wait, err) &&
           control->node->op->receive_memory(control->node, base_id,
                                             &(struct file_source){fill, &fetching}, err);
}

static bool read_record(struct control *control, const char *archive_id, struct archive *archive,
                        struct names *subjects, struct error *err)
{
    autorollback struct transaction tx = {0};
    return (store_begin(control->store, ACCESS_READ, &tx, err) &&
            store_get_archive(&tx, archive_id, archive, err) &&
            store_list_held(&tx, archive_id, subjects, err)) ||
           fail_wrap(err, "%s", archive_id);
}

bool archive_load(struct control *control, const char *archive_id, const char *machine_id,
                  struct wait wait, struct error *err)
{
    struct library *library = &control->library;
    struct node *node = control->node;
    autoclaim struct claim claim = {0};
    struct machine_status status;
    if (!claim_subject(library, "load", machine_id, &claim, wait, err))
        return false;
    node->op->inspect(node, machine_id, &status);
    if (status.state != MACHINE_MISSING)
        return true;

    autoarchive struct archive archive = {0};
    autonames struct names subjects = {0};
    autoloan struct loan loan = {0};
    loan_begin(library, &loan);
    if (!read_record(control, archive_id, &archive, &subjects, err))
        return false;
    for (size_t i = 0; i < subjects.count; i++) {
        if (!digest_valid(subjects.name[i]))
            continue;
        loan_pin(&loan, subjects.name[i]);
        if (!library_fetch(library, subjects.name[i], wait, err))
            return false;
    }
    struct fetching fetching = {library, archive_id, wait};
    return library_make_room(library, (uint64_t)archive.size, err) &&
           (!archive.base_id[0] || load_memory(control, archive.base_id, wait, err)) &&
           node->op->receive(node, machine_id, archive.base_id,
                             &(struct file_source){fill, &fetching}, err);
}

bool archive_fetch_blobs(struct control *control, const struct machine_spec *spec, struct wait wait,
                         struct error *err)
{
    return library_fetch(&control->library, spec->rootfs, wait, err) &&
           library_fetch(&control->library, spec->startup, wait, err);
}
