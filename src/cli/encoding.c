#include "cli/encoding.h"

#include "base/bom.h"
#include "base/text.h"

#include <iconv.h>

/* Windows PowerShell writes UTF-16. */
bool decode_text(struct slice contents, struct buf *out, struct error *err)
{
    if (contents.size < 2 ||
        (memcmp(contents.data, "\xff\xfe", 2) != 0 && memcmp(contents.data, "\xfe\xff", 2) != 0)) {
        buf_append(out, contents.data, contents.size);
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return fail_errno(err, "read UTF-16");
    size_t capacity = contents.size * 2, room = capacity;
    char *from = (char *)contents.data, *to = (char *)buf_reserve(out, capacity);
    bool ok = iconv(converter, &from, &contents.size, &to, &room) != (size_t)-1;
    iconv_close(converter);
    buf_commit(out, capacity - room);
    return ok || fail(err, ERR_INVALID, "the file starts as UTF-16, but is not");
}

size_t byte_order_mark_size(const char *text)
{
    return text_starts(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
}
