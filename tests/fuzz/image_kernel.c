#include "fuzz.h"

#include "image/kernel.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autobuf struct buf elf = {0};
    struct error err;
    if (kernel_unpack((struct slice){data, size}, MIB, &elf, &err) &&
        (elf.size < 4 || elf.size > MIB || memcmp(elf.data, "\177ELF", 4) != 0))
        abort();
    return 0;
}
