/* What parses has sound stages and words, and comes to the same with CRLF and a byte order mark. */
#include "fuzz.h"

#include "base/text.h"
#include "image/dockerfile/dockerfile.h"
#include "image/plan/word.h"

static void check_steps(const json_t *steps)
{
    static const char *const word_keys[] = {"dest", "owner", "text", "value", "path", "user"};
    json_int_t stage = -1;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i), *other = json_object_get(step, "stage");
        stage += text_equal(json_text_at(step, "do"), "from");
        if (stage < 0 || (other && json_integer_value(other) >= stage) ||
            !json_text_at(step, "label"))
            abort();
        for (size_t key = 0; key < COUNT_OF(word_keys); key++) {
            const char *word = json_text_at(step, word_keys[key]);
            if (word && !word_check(word, &(struct error){0}))
                abort();
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *build_args = json_pack("{s:s}", "A", "$a}");
    const struct dockerfile_options options = {"Dockerfile", build_args};
    autodockerfile struct dockerfile plain = {0}, from_windows = {0};
    struct error err;
    if (!dockerfile_parse((struct slice){data, size}, &options, &plain, &err))
        return 0;
    check_steps(plain.steps);
    if (memchr(data, '\r', size) || data[0] == 0xef)
        return 0;
    autobuf struct buf text = {0};
    buf_append_text(&text, "\xef\xbb\xbf");
    for (size_t i = 0; i < size; i++) {
        buf_append(&text, "\r", data[i] == '\n');
        buf_append(&text, data + i, 1);
    }
    if (text.size <= DOCKERFILE_MAX_SIZE &&
        (!dockerfile_parse(buf_slice(&text), &options, &from_windows, &err) ||
         !json_equal(plain.steps, from_windows.steps)))
        abort();
    return 0;
}
