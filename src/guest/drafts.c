#include "guest/drafts.h"

#include "base/file.h"
#include "base/text.h"
#include "guest/disks.h"
#include "guest/split.h"

#include <sys/mman.h>

/* Beside the overlay's folders, where the workload does not see it. */
#define NOTE_NAME "drafts"

static struct draft *drafts;
static bool claimed[DRAFTS_MAX];

struct draft *drafts_claim(void)
{
    if (!drafts) {
        void *shared = mmap(NULL, DRAFTS_MAX * sizeof(*drafts), PROT_READ | PROT_WRITE,
                            MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        drafts = shared == MAP_FAILED ? NULL : shared;
    }
    for (size_t i = 0; drafts && i < DRAFTS_MAX; i++) {
        if (!claimed[i]) {
            claimed[i] = true;
            return &drafts[i];
        }
    }
    return NULL;
}

void drafts_release(struct draft *draft)
{
    draft->name[0] = draft->path[0] = 0;
    claimed[draft - drafts] = false;
}

void drafts_note(void)
{
    autobuf struct buf paths = {0};
    for (size_t i = 0; i < DRAFTS_MAX; i++)
        if (claimed[i] && drafts[i].path[0])
            buf_append(&paths, drafts[i].path, strlen(drafts[i].path) + 1);
    struct error disk_is_full;
    if (paths.size)
        IGNORE(file_replace(disks_own_folder(), NOTE_NAME, buf_slice(&paths), 0600, &disk_is_full));
}

void drafts_sweep(void)
{
    autobuf struct buf paths = {0};
    struct error absent;
    if (!file_read(disks_own_folder(), NOTE_NAME, DRAFTS_MAX * sizeof(*drafts), &paths, &absent))
        return;
    for (struct slice rest = buf_slice(&paths); rest.size;)
        unlink((const char *)slice_cut(&rest, 0).data);
    unlinkat(disks_own_folder(), NOTE_NAME, 0);
}
