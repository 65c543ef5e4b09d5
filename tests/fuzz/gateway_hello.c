/* However first bytes are split, into segments or into records, they mean the same. */
#include "fuzz.h"

#include "base/reader.h"
#include "base/text.h"
#include "gateway/hello.h"
#include "gateway/sort.h"

static enum sort check_sorting(struct slice bytes)
{
    struct sorter whole = {0}, piecemeal = {0};
    for (size_t i = 0; i < bytes.size; i++)
        sorter_feed(&piecemeal, (struct slice){bytes.data + i, 1});
    if (sorter_feed(&whole, bytes) != piecemeal.sort)
        abort();
    return whole.sort;
}

static void check_splitting(const uint8_t *data, const struct client_hello *hello)
{
    struct client_hello other;
    if (hello_parse_client((struct slice){data, hello->size - 1}, &other) != HELLO_PARTIAL)
        abort();
    autobuf struct buf split = {0};
    for (struct reader records = rd_start((struct slice){data, hello->size}); records.left;) {
        rd_take(&records, 3);
        struct slice fragment = rd_take(&records, rd_be(&records, 2));
        for (size_t i = 0; i < fragment.size; i++)
            buf_append(&split, (uint8_t[]){RECORD_HANDSHAKE, 3, 1, 0, 1, fragment.data[i]}, 6);
    }
    if (split.size <= HELLO_MAX_SIZE &&
        (hello_parse_client(buf_slice(&split), &other) != HELLO_WHOLE ||
         !text_equal(other.name, hello->name)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {data, size};
    enum sort sort = check_sorting(bytes);
    bool flag = false;
    hello_parse_server(bytes, &flag);
    if (hello_other_records(bytes, &flag) > size)
        abort();

    struct client_hello hello;
    bool whole = hello_parse_client(bytes, &hello) == HELLO_WHOLE;
    if (whole ? sort != SORT_TLS || hello.size > size : hello.name[0])
        abort();
    if (whole)
        check_splitting(data, &hello);
    return 0;
}
