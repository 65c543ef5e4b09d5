/* As the fuzzer for HTTP/1.1, after the preface and the settings that every client begins with. */
#include "proxy_script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char opening[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
    autobuf struct buf text = {0};
    buf_append(&text, opening, sizeof(opening) - 1);
    buf_append(&text, data, size);
    play_script(buf_slice(&text));
    return 0;
}
