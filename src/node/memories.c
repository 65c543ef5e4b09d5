#include "node/memories.h"

#include "base/clock.h"
#include "node/layout.h"
#include "node/machine_files.h"

#include <stdio.h>
#include <sys/stat.h>

enum {
    /* Since a machine last took or left it, which is its file's change time. */
    KEPT_S = 60 * 60,
    BRIEFLY_KEPT_S = 60,
};

/* So that one which has just been found is not removed as unused. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

bool memory_id_valid(const char *base_id)
{
    return id_valid(base_id, MACHINE_ID_PREFIX) || id_valid(base_id, OWN_BASE_ID_PREFIX);
}

static bool open_folder(const char *base_id, int *out, struct error *err)
{
    return (memory_id_valid(base_id) || fail(err, ERR_INVALID, "the id of a base is malformed")) &&
           folder_open(AT_FDCWD, MEMORIES_FOLDER, PRIVATE_FOLDER, out, err);
}

void memory_keep(const char *base_id, const char *machine_id)
{
    autoclose int memories = -1;
    if (open_folder(base_id, &memories, &(struct error){0}))
        IGNORE(linkat(AT_FDCWD, machine_path(machine_id, MEMORY_FILE).text, memories, base_id, 0));
}

static bool touch(int memories, const char *base_id)
{
    HOLD(&mutex);
    return fchmodat(memories, base_id, JAIL_MAY_READ, 0) == 0;
}

bool memory_receive(int machines, const char *base_id, const struct file_source *source,
                    struct error *err)
{
    autoclose int memories = -1;
    if (!open_folder(base_id, &memories, err))
        return false;
    if (touch(memories, base_id))
        return true;
    /* In a machine that no record names, which the node's start discards after a crash. */
    char draft[ID_SIZE];
    id_new(draft, MACHINE_ID_PREFIX);
    autoclose int folder = -1;
    autoclose int file = -1;
    unsigned present = 0;
    bool received = folder_open(machines, draft, PRIVATE_FOLDER, &folder, err) &&
                    file_create(folder, MEMORY_FILE, JAIL_MAY_READ, &file, err) &&
                    source->fill(source->context, &file, 1, &present, err) &&
                    file_sync(file, err) &&
                    (renameat(folder, MEMORY_FILE, memories, base_id) == 0 ||
                     fail_errno(err, "keep the memory of %s", base_id));
    IGNORE(file_remove_tree(machines, draft, &(struct error){0}));
    return received;
}

bool memory_share(const char *base_id, int folder, struct error *err)
{
    autoclose int memories = -1;
    return open_folder(base_id, &memories, err) &&
           machine_share_file_as(memories, base_id, folder, MEMORY_FILE, err);
}

void memories_drop(bool short_of_room)
{
    autoclose int memories = open(MEMORIES_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    autonames struct names ids = {0};
    if (memories < 0 || !folder_list(memories, &ids, &(struct error){0}))
        return;
    for (size_t i = 0; i < ids.count; i++) {
        bool brief = short_of_room || text_starts(ids.name[i], OWN_BASE_ID_PREFIX);
        struct stat status;
        HOLD(&mutex);
        if (fstatat(memories, ids.name[i], &status, 0) == 0 && status.st_nlink == 1 &&
            status.st_ctime + (brief ? BRIEFLY_KEPT_S : KEPT_S) < clock_wall_ms() / 1000)
            unlinkat(memories, ids.name[i], 0);
    }
}
