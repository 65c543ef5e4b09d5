/* Reading passwords. None ever comes from an argument, which other users could read. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

/* A row for a command's table of options. */
#define PASSWORD_STDIN_OPTION(destination)                                                         \
    {                                                                                              \
        "password-stdin", 0, NULL, "read the password from standard input", .flag = (destination)  \
    }

/*
 * Splits `text` into exactly `count` passwords, a line each. It may be UTF-16, and have a byte
 * order mark, CRLF and empty lines. Wipe the results.
 */
MUST_USE bool passwords_parse(struct slice text, struct buf *out, size_t count, struct error *err);
MUST_USE bool password_read_file(const char *path, struct buf *out, struct error *err);
/* One for each prompt: from the lines of standard input, or else asked for on the terminal. */
MUST_USE bool passwords_read(bool from_stdin, const char *const *prompts, struct buf *out,
                             size_t count, struct error *err);
/* On a terminal, asks for it once more. */
MUST_USE bool password_confirm(bool from_stdin, const struct buf *password, struct error *err);
