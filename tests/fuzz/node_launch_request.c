/* All that the root launcher reads from the server. */
#include "fuzz.h"

#include "node/node.h"
#include "node/vm_config.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autopacket struct wire_packet packet = {.fds = {{dup(2), dup(2)}, 2}};
    autoclose_files struct vm_files files = vm_files_none();
    struct vm_config config;
    struct error err;
    size_t used = 0;
    if (!wire_parse((struct slice){data, size}, &packet.message, &used, &err) || !used)
        return 0;
    IGNORE(vm_files_take(&packet, &files, &err));
    if (vm_config_get(&packet.message, &config, &err) &&
        (strpbrk(config.id, "/.,") || config.vcpus > VCPUS_MAX ||
         config.memory_mib > MEMORY_MAX_MIB))
        abort();
    return 0;
}
