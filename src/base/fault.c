#include "base/fault.h"

#include "base/file.h"
#include "base/text.h"

#include <signal.h>
#include <stdio.h>

#ifdef AIRLOCK_FAULT_POINTS
void fault_point(const char *name)
{
    const char *path = getenv("AIRLOCK_FAULTS");
    autoclose int folder = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0)
        return;
    autoclose int passed =
        openat(folder, "passed", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    dprintf(passed, "%s\n", name);
    autobuf struct buf armed = {0};
    struct error unarmed;
    if (file_read(folder, "armed", KIB, &armed, &unarmed) && text_equal(buf_text(&armed), name) &&
        unlinkat(folder, "armed", 0) == 0)
        raise(SIGKILL);
}
#endif
