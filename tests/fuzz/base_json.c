/* What parses must survive being written and read again; what does not must get a clean error. */
#include "fuzz.h"

#include "base/json.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = {0};
    json_auto_t *value = NULL;
    if (!json_parse((struct slice){data, size}, &value, &err)) {
        if (err.kind != ERR_INVALID || !utf8_valid(text_slice(err.text)))
            abort();
        return 0;
    }
    autobuf struct buf text = {0};
    json_auto_t *again = NULL;
    json_append(&text, value);
    if (!json_parse(buf_slice(&text), &again, &err) || !json_equal(value, again))
        abort();
    return 0;
}
