#include "base/fault.h"

#include "base/file.h"
#include "base/text.h"

#include <signal.h>
#include <stdio.h>

#ifdef AIRLOCK_FAULT_POINTS
static bool is_due(int folder, const char *name)
{
    autobuf struct buf armed = {0};
    autobuf struct buf passed = {0};
    struct error unarmed;
    size_t size = strlen(name);
    if (!file_read(folder, "armed", KIB, &armed, &unarmed) || !text_starts(buf_text(&armed), name))
        return false;
    const char *rest = buf_text(&armed) + size;
    uint64_t wanted = 0, count = 0;
    if (*rest != ' ' || !text_to_number(rest + 1, UINT32_MAX, &wanted) ||
        !file_read(folder, "passed", MIB, &passed, &unarmed))
        return false;
    for (const char *line = buf_text(&passed), *end; (end = strchr(line, '\n')); line = end + 1)
        count += (size_t)(end - line) == size && text_starts(line, name);
    return count >= wanted;
}

void fault_point(const char *name)
{
    const char *path = getenv("AIRLOCK_FAULTS");
    autoclose int folder = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0)
        return;
    autoclose int passed =
        openat(folder, "passed", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    dprintf(passed, "%s\n", name);
    if (is_due(folder, name) && unlinkat(folder, "armed", 0) == 0)
        raise(SIGKILL);
}
#endif
