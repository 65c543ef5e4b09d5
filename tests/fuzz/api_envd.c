/* The input is a stream of envelopes for any method, and also a process's output. */
#include "fuzz.h"

#include "api/envd/message.h"
#include "api/envd/process_requests.h"
#include "api/envd/whole_characters.h"
#include "base/json.h"
#include "base/text.h"

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void read_as_any_request(const json_t *message, size_t size)
{
    struct error err;
    autostart struct start_request start = {0};
    if (start_request_parse(message, &start, &err)) {
        require(json_array_size(start.command.argv) && !start.command.cols == !start.command.rows);
        for (size_t i = 0; i < json_array_size(start.command.argv); i++)
            require(json_is_text(json_array_get(start.command.argv, i)));
    }
    struct process_selector selector;
    autobuf struct buf input = {0};
    int signal = 0;
    IGNORE(message_process(message, &selector, &err));
    require(!message_input(message, &input, &err) || input.size <= size);
    require(!message_signal(message, &signal, &err) || signal);
}

static void join_characters(struct slice output, size_t piece_size)
{
    bool text = utf8_valid(output);
    struct character_joiner joiner = {0};
    autobuf struct buf passed = {0};
    for (size_t at = 0; at < output.size; at += piece_size) {
        size_t start = passed.size;
        joiner_add(&joiner, (struct slice){output.data + at, MIN_OF(piece_size, output.size - at)},
                   &passed);
        require(!text || utf8_valid((struct slice){passed.data + start, passed.size - start}));
    }
    require(!text || !joiner.held_size);
    joiner_release(&joiner, &passed);
    require(passed.size == output.size &&
            (!output.size || memcmp(passed.data, output.data, output.size) == 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    join_characters((struct slice){data, size}, 1 + size % 5);
    struct error err;
    for (struct slice rest = {data, size};;) {
        json_auto_t *message = NULL;
        if (!envelope_take(&rest, &message, &err) || !message)
            return 0;
        read_as_any_request(message, size);
    }
}
