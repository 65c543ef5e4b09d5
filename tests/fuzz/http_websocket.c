#include "fuzz.h"

#include "base/text.h"
#include "http/websocket.h"

static bool read_nothing(struct stream *stream, void *data, size_t size, size_t *got,
                         struct wait wait, struct error *err)
{
    (void)stream, (void)data, (void)size, (void)wait, (void)err;
    *got = 0;
    return true;
}

static bool write_nowhere(struct stream *stream, struct slice data, size_t *sent, struct wait wait,
                          struct error *err)
{
    (void)stream, (void)wait, (void)err;
    *sent = data.size;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct stream_operations operations = {read_nothing, write_nowhere};
    for (int client = 0; client <= 1; client++) {
        struct stream stream = {&operations, -1};
        autowebsocket struct websocket *socket =
            websocket_on(&stream, (struct slice){data, size}, client);
        struct websocket_message message;
        struct error err = {0};
        while (websocket_receive(socket, &message, wait_for(0), &err))
            if (!message.binary && !utf8_valid(message.data))
                abort();
        websocket_close(socket, WEBSOCKET_NORMAL, wait_for(0));
    }
    return 0;
}
