#include "base/base64.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/evp.h>

void base64_encode(struct buf *out, struct slice bytes)
{
    if (bytes.size > INT_MAX / 2)
        abort();
    uint8_t *room = buf_reserve(out, (bytes.size + 2) / 3 * 4);
    buf_commit(out, (size_t)EVP_EncodeBlock(room, bytes.data, (int)bytes.size));
}

bool base64_decode(struct buf *out, struct slice text)
{
    if (text.size % 4 || text.size > INT_MAX)
        return false;
    if (!text.size)
        return true;
    size_t padding = text.data[text.size - 1] != '=' ? 0 : text.data[text.size - 2] != '=' ? 1 : 2;
    /* OpenSSL alone would let padding through in the middle. */
    for (size_t i = 0; i < text.size - padding; i++)
        if (!isalnum(text.data[i]) && text.data[i] != '+' && text.data[i] != '/')
            return false;
    int size = EVP_DecodeBlock(buf_reserve(out, text.size / 4 * 3), text.data, (int)text.size);
    if (size < 0)
        return false;
    buf_commit(out, (size_t)size - padding);
    return true;
}
