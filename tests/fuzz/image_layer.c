/* The input is a layer. It is applied twice, so that it also meets itself as the lower one. */
#include "tree_check.h"

#include <stdio.h>
#include <string.h>

/* Or hardly any change to a header would get past its checksum. */
static void mend_checksums(uint8_t *tar, size_t size)
{
    for (uint8_t *header = tar; size >= 512; header += 512, size -= 512) {
        if (memcmp(header + 257, "ustar", 5) != 0)
            continue;
        memset(header + 148, ' ', 8);
        unsigned sum = 0;
        for (size_t i = 0; i < 512; i++)
            sum += header[i];
        snprintf((char *)header + 148, 8, "%06o", sum);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autobuf struct buf tar = {0};
    buf_append(&tar, data, size);
    mend_checksums(tar.data, size);
    autoclose int layer = file_with(tar.data, size);
    autoclose int spool = file_with(NULL, 0);
    autotree struct tree *tree = tree_new(spool, FUZZ_LIMITS, (struct tree_pulse){0});
    struct error err;
    char diff_id[DIGEST_SIZE];
    for (int i = 0; i < 2 && tree_add_layer(tree, (struct extent){layer, 0, size}, diff_id, &err);
         i++)
        check_tree(tree);
    return 0;
}
