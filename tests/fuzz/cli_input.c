#include "fuzz.h"

#include "cli/quantity.h"
#include "cli/variables.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *variables = json_object();
    struct error err = {0};
    if (!variables_parse((struct slice){data, size}, variables, &err) && !err.kind)
        abort();

    autofree char *text = must_strndup(size ? (const char *)data : "", size);
    uint64_t mebibytes = 0, milliseconds = 0;
    bool is_size = quantity_mebibytes(text, &mebibytes);
    bool is_duration = quantity_milliseconds(text, &milliseconds);
    if (is_size && is_duration && (mebibytes == 0) != (milliseconds == 0))
        abort();
    return 0;
}
