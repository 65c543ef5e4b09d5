/* A range that is accepted means the same when it is written out again. */
#include "fuzz.h"

#include "http/range.h"

#include <inttypes.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *header = must_strndup((const char *)data, size);
    struct http_range range, again;
    if (!http_parse_range(header, &range))
        return 0;
    autofree char *plain = range.length ? must_format("bytes=%" PRId64 "-%" PRIu64, range.offset,
                                                      (uint64_t)range.offset + range.length - 1)
                                        : must_format("bytes=%" PRId64 "%s", range.offset,
                                                      range.offset < 0 ? "" : "-");
    if (!http_parse_range(plain, &again) || again.offset != range.offset ||
        again.length != range.length)
        abort();
    return 0;
}
