/* A client's bytes, in pieces. Each answer must be one line of JSON, and checked arguments sound.
 */
#include "fuzz.h"

#include "base/text.h"
#include "cli/mcp/catalogue.h"
#include "cli/mcp/excerpt.h"

enum {
    PIECE_SIZE = 61
};

static void check_answer(const json_t *answer)
{
    autobuf struct buf line = {0};
    json_auto_t *again = NULL;
    struct error err;
    json_append(&line, answer);
    if (!json_is_object(answer) || memchr(line.data, '\n', line.size) ||
        !json_parse(buf_slice(&line), &again, &err) || !json_equal(answer, again))
        abort();
}

static void try_arguments(json_t *given)
{
    static json_t *catalogue;
    if (!catalogue)
        catalogue = mcp_catalogue(MCP_2026_07_28);
    for (size_t i = 0; i < json_array_size(catalogue); i++) {
        json_auto_t *once = NULL, *twice = NULL;
        struct error err;
        const json_t *tool = json_array_get(catalogue, i);
        if (!mcp_check_arguments(tool, given, &once, &err))
            continue;
        if (!mcp_check_arguments(tool, once, &twice, &err) || !json_equal(once, twice) ||
            (json_object_get(once, "path") && !mcp_text(json_object_get(once, "path"))))
            abort();
    }
}

static void try_message(json_t *message, enum mcp_revision agreed)
{
    struct mcp_request request;
    json_auto_t *answer = mcp_inspect(message, agreed, &request);
    if (!answer && request.method && request.id)
        answer = mcp_result(&request, json_object());
    if (answer)
        check_answer(answer);
    try_arguments(json_object_get(request.params, "arguments"));
}

static void try_line(const struct mcp_lines *lines, enum mcp_revision agreed)
{
    json_auto_t *value = NULL;
    if (!mcp_decode(lines, agreed, &value))
        check_answer(value);
    else if (!json_is_array(value))
        try_message(value, agreed);
    for (size_t i = 0; i < json_array_size(value); i++)
        try_message(json_array_get(value, i), agreed);
}

/* Text stays text, wherever the cuts fall. */
static void try_excerpt(struct slice data)
{
    struct excerpt excerpt = {0};
    uint64_t omitted = 0;
    while (excerpt.size <= EXCERPT_HEAD_SIZE + EXCERPT_TAIL_SIZE)
        excerpt_add(&excerpt, data);
    json_auto_t *text = excerpt_string(&excerpt, &omitted);
    bool is_clean = utf8_valid(data) && !memchr(data.data, 0xef, data.size);
    if (is_clean && memchr(json_string_value(text), 0xef, json_string_length(text)))
        abort();
    excerpt_free(&excerpt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct mcp_lines lines = {0};
    for (size_t at = 0; at < size; at += PIECE_SIZE) {
        struct slice piece = {data + at, MIN_OF(size - at, PIECE_SIZE)};
        while (mcp_lines_next(&lines, &piece)) {
            try_line(&lines, MCP_NO_REVISION);
            try_line(&lines, MCP_2025_03_26);
        }
    }
    buf_free(&lines.line);
    /* Only for some inputs, as it takes a hundred times as long. */
    if (size && *data == '>')
        try_excerpt((struct slice){data, size});
    return 0;
}
