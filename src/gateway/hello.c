#include "gateway/hello.h"

#include "base/reader.h"

#include <string.h>

enum {
    RECORD_MAX_SIZE = 16 * KIB,
    MESSAGE_HEADER_SIZE = 4,
    SERVER_HELLO = 2,
    RANDOM_SIZE = 32,
    EXTENSION_SERVER_NAME = 0,
    NAME_TYPE_HOST = 0,
};

static struct reader rd_vector(struct reader *reader, size_t width)
{
    struct reader inner = rd_start(rd_take(reader, rd_be(reader, width)));
    inner.bad = reader->bad;
    return inner;
}

/* Joins records until they hold one message of this type; `message` may then hold more. */
static enum hello_state gather(struct reader *records, uint8_t type, struct buf *message,
                               struct reader *body)
{
    for (;;) {
        if (records->left && records->at[0] != RECORD_HANDSHAKE)
            return HELLO_MALFORMED;
        rd_take(records, 1);
        uint64_t major = rd_be(records, 2) >> 8;
        size_t size = rd_be(records, 2);
        if (!records->bad && (major != TLS_MAJOR_VERSION || !size || size > RECORD_MAX_SIZE))
            return HELLO_MALFORMED;
        struct slice fragment = rd_take(records, size);
        if (records->bad)
            return HELLO_PARTIAL;
        buf_append(message, fragment.data, fragment.size);

        struct reader joined = rd_start(buf_slice(message));
        if (rd_be(&joined, 1) != type)
            return HELLO_MALFORMED;
        *body = rd_vector(&joined, 3);
        if (!body->bad)
            return HELLO_WHOLE;
    }
}

static struct slice capped(struct slice bytes)
{
    return (struct slice){bytes.data, MIN_OF(bytes.size, HELLO_MAX_SIZE)};
}

static enum hello_state within_limit(enum hello_state state, struct slice bytes)
{
    return state == HELLO_PARTIAL && bytes.size >= HELLO_MAX_SIZE ? HELLO_MALFORMED : state;
}

static bool read_server_name(struct reader extension, char name[HOST_SIZE])
{
    struct reader list = rd_vector(&extension, 2);
    uint64_t type = rd_be(&list, 1);
    struct slice text = rd_take(&list, rd_be(&list, 2));
    if (!name_normalise(name, text))
        name[0] = 0;
    return !list.bad && !list.left && !extension.left && type == NAME_TYPE_HOST;
}

static bool read_client_hello(struct reader body, char name[HOST_SIZE])
{
    rd_take(&body, 2 + RANDOM_SIZE);
    rd_vector(&body, 1); /* the session */
    rd_vector(&body, 2); /* ciphers */
    rd_vector(&body, 1); /* compression */
    if (!body.left)
        return !body.bad;
    struct reader extensions = rd_vector(&body, 2);
    bool named = false;
    while (extensions.left && !extensions.bad) {
        uint64_t type = rd_be(&extensions, 2);
        struct reader extension = rd_vector(&extensions, 2);
        if (type != EXTENSION_SERVER_NAME)
            continue;
        if (named || !read_server_name(extension, name))
            return false;
        named = true;
    }
    return !extensions.bad && !body.left;
}

enum hello_state hello_parse_client(struct slice bytes, struct client_hello *out)
{
    *out = (struct client_hello){0};
    autobuf struct buf message = {0};
    struct reader records = rd_start(capped(bytes)), body = {0};
    enum hello_state state = gather(&records, CLIENT_HELLO, &message, &body);
    if (state != HELLO_WHOLE)
        return within_limit(state, bytes);
    struct client_hello hello = {.size = (size_t)(records.at - bytes.data)};
    if (message.size != MESSAGE_HEADER_SIZE + body.left || !read_client_hello(body, hello.name))
        return HELLO_MALFORMED;
    *out = hello;
    return HELLO_WHOLE;
}

enum hello_state hello_parse_server(struct slice bytes, bool *retry)
{
    /* RFC 8446, 4.1.3. */
    static const uint8_t retry_random[RANDOM_SIZE] = {
        0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c,
        0x02, 0x1e, 0x65, 0xb8, 0x91, 0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb,
        0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c};
    /* Old servers warn of a name that they do not know, and go on. */
    struct reader records = rd_start(capped(bytes)), body = {0};
    bool more = false;
    rd_take(&records, hello_other_records(capped(bytes), &more));
    autobuf struct buf message = {0};
    enum hello_state state = more ? HELLO_PARTIAL : gather(&records, SERVER_HELLO, &message, &body);
    if (state != HELLO_WHOLE)
        return within_limit(state, bytes);
    rd_take(&body, 2);
    struct slice random = rd_take(&body, RANDOM_SIZE);
    if (body.bad)
        return HELLO_MALFORMED;
    *retry = memcmp(random.data, retry_random, RANDOM_SIZE) == 0;
    return HELLO_WHOLE;
}

size_t hello_other_records(struct slice bytes, bool *more)
{
    struct reader records = rd_start(bytes);
    for (;;) {
        size_t whole = bytes.size - records.left;
        uint64_t type = rd_be(&records, 1);
        *more = records.bad || type == RECORD_CHANGE_CIPHER || type == RECORD_ALERT ||
                type == RECORD_DATA;
        rd_take(&records, 2);
        if (rd_vector(&records, 2).bad || !*more)
            return whole;
    }
}
