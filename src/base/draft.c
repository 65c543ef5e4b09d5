#include "base/draft.h"

#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

void draft_name(struct draft *draft, int folder, const char *folder_path, const char *target)
{
    uint64_t random = 0;
    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        abort();
    draft->folder = folder;
    bool replaces = faccessat(folder, target, F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0;
    text_format(draft->name, sizeof(draft->name), "%s%016" PRIx64,
                replaces ? DRAFT_PREFIX : DRAFT_NEW_PREFIX, random);
    /* Half a path would name another file, so its first byte comes last. */
    autofree char *path = must_format("%s/%s", folder_path, draft->name);
    if (text_copy(draft->path + 1, sizeof(draft->path) - 1, path + 1))
        draft->path[0] = path[0];
}

int draft_create(struct draft *draft, int folder, const char *folder_path, const char *target,
                 mode_t mode)
{
    draft_name(draft, folder, folder_path, target);
    int fd = openat(folder, draft->name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        draft->name[0] = draft->path[0] = 0;
    return fd;
}

int draft_commit(struct draft *draft, const char *name)
{
    int result = renameat(draft->folder, draft->name, draft->folder, name);
    if (result == 0)
        draft->name[0] = draft->path[0] = 0;
    return result;
}

void draft_discard(struct draft *draft)
{
    int saved = errno;
    if (draft->name[0])
        unlinkat(draft->folder, draft->name, 0);
    draft->name[0] = draft->path[0] = 0;
    errno = saved;
}
