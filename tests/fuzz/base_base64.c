#include "fuzz.h"

#include "base/base64.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = {data, size};
    autobuf struct buf text = {0};
    autobuf struct buf bytes = {0};
    base64_encode(&text, input);
    if (!base64_decode(&bytes, buf_slice(&text)) || bytes.size != size ||
        (size && memcmp(bytes.data, data, size) != 0))
        abort();

    /* Accepted text differs from its bytes' encoding at most in the last digit's spare bits. */
    buf_clear(&bytes);
    buf_clear(&text);
    if (!base64_decode(&bytes, input))
        return 0;
    base64_encode(&text, buf_slice(&bytes));
    if (text.size != size || (size && memcmp(text.data, data, size - 3) != 0))
        abort();
    return 0;
}
