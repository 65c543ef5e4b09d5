/* The input is an archive. Unpacking it changes nothing beside its folder, and leaves no draft. */
#include "fuzz.h"

#include "base/file.h"
#include "base/tar.h"
#include "base/text.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static bool read_all(void *context, struct slice *out, struct error *err)
{
    (void)err;
    *out = *(struct slice *)context;
    *(struct slice *)context = (struct slice){0};
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Against a file that is nearly all hole, or well compressed. */
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, usual.rlim_max});

    char top[] = "/tmp/airlock-fuzz-XXXXXX";
    autoclose int outer = -1;
    autoclose int victim = -1;
    autoclose int folder = -1;
    struct error err;
    if (!mkdtemp(top) || !file_open(AT_FDCWD, top, O_RDONLY, &outer, &err) ||
        !file_create(outer, "victim", 0600, &victim, &err) ||
        !folder_open(outer, "folder", 0700, &folder, &err))
        abort();
    struct slice input = {data, size};
    struct draft draft = {0};
    const struct tar_unpacking unpacking = {folder,   top,  false,  ACCESSPERMS,       &draft,
                                            read_all, NULL, &input, .takes_gzip = true};
    IGNORE(tar_unpack(&unpacking, &err));
    setrlimit(RLIMIT_FSIZE, &usual);

    struct stat status;
    autonames struct names beside = {0};
    if (draft.path[0] || !folder_list(outer, &beside, &err) || beside.count != 2 ||
        fstat(victim, &status) < 0 || status.st_size || status.st_nlink != 1 ||
        status.st_mode != (S_IFREG | 0600))
        abort();
    /* Only root can remove what the archive has locked. */
    IGNORE(file_remove_tree(AT_FDCWD, top, &err));
    return 0;
}
