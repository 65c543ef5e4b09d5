/* The layers of an archive that is accepted lie within it. */
#include "fuzz.h"
#include "image_account.h"

#include "image/oci/archive.h"

#include <sys/mman.h>

static bool go_on(void *context, struct error *err)
{
    (void)context, (void)err;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autoclose int file = memfd_create("archive", MFD_CLOEXEC);
    autoimageinfo struct image_info info = {0};
    struct extent layers[IMAGE_MAX_LAYERS];
    struct error err;
    if (!file_write_at(file, data, size, 0, &err))
        abort();
    if (!oci_archive_read(file, NULL, (struct tree_pulse){go_on}, &info, layers, &err))
        return 0;
    check_account(&info);
    for (size_t i = 0; i < info.layer_count; i++)
        if (layers[i].offset > size || layers[i].size > size - layers[i].offset)
            abort();
    return 0;
}
