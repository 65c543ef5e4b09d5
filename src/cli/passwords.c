#include "cli/passwords.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/encoding.h"
#include "cli/input.h"

enum {
    INPUT_MAX_SIZE = 16 * KIB
};

bool passwords_parse(struct slice text, struct buf *out, size_t count, struct error *err)
{
    autowipe struct buf decoded = {0};
    if (!decode_text(text, &decoded, err))
        return false;
    const char *at = buf_text(&decoded);
    if (strlen(at) != decoded.size || !utf8_valid(buf_slice(&decoded)))
        return fail(err, ERR_INVALID, "a password must be text in UTF-8");
    at += byte_order_mark_size(at);
    size_t found = 0;
    for (; *(at += strspn(at, "\r\n")); found++) {
        size_t size = strcspn(at, "\r\n");
        if (found < count)
            buf_append(&out[found], at, size);
        at += size;
    }
    return found == count ||
           fail(err, ERR_INVALID, "expected %zu line%s with a password, but found %zu", count,
                count == 1 ? "" : "s", found);
}

bool password_read_file(const char *path, struct buf *out, struct error *err)
{
    autowipe struct buf text = {0};
    return file_read(AT_FDCWD, path, INPUT_MAX_SIZE, &text, err) &&
           passwords_parse(buf_slice(&text), out, 1, err);
}

static bool ask(const char *prompt, struct buf *out, size_t count, struct error *err)
{
    autowipe struct buf text = {0};
    return read_hidden_input(prompt, INPUT_MAX_SIZE, &text, err) &&
           passwords_parse(buf_slice(&text), out, count, err);
}

bool passwords_read(bool from_stdin, const char *const *prompts, struct buf *out, size_t count,
                    struct error *err)
{
    if (!isatty(STDIN_FILENO))
        return from_stdin ? ask("", out, count, err)
                          : fail(err, ERR_INVALID,
                                 "there is no terminal to ask for a password: pipe it in, and "
                                 "give --password-stdin");
    for (size_t i = 0; i < count; i++)
        if (!ask(prompts[i], &out[i], 1, err))
            return false;
    return true;
}

bool password_confirm(bool from_stdin, const struct buf *password, struct error *err)
{
    autowipe struct buf again = {0};
    return from_stdin || (ask("Once more: ", &again, 1, err) &&
                          (text_equal(buf_text(&again), buf_text(password)) ||
                           fail(err, ERR_INVALID, "the two passwords differ")));
}
