/* A password that is read is one line of UTF-8, and is never empty. */
#include "fuzz.h"

#include "base/text.h"
#include "cli/passwords.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autobuf struct buf password = {0};
    struct error err;
    if (passwords_parse((struct slice){data, size}, &password, 1, &err) &&
        (!password.size || strcspn(buf_text(&password), "\r\n") != password.size ||
         !utf8_valid(buf_slice(&password))))
        abort();
    return 0;
}
