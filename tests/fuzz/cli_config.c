/* A configuration gives an absolute path or a complaint. A quoted word reads back as it was. */
#include "fuzz.h"

#include "base/text.h"
#include "cli/config_text.h"
#include "cli/shell_words.h"

static void try_configuration(struct slice contents)
{
    const char *state = "/";
    autoarguments struct arguments profiles = {0};
    struct duration_option lease = {0};
    bool flag = false, given[4] = {0};
    const struct cli_option options[COUNT_OF(given)] = {
        {"state", 0, "DIR", .text = &state},
        {"profile", 0, "NAME=FILE", .list = &profiles},
        {"lease", 0, "DURATION", .duration = &lease},
        {"emulate", .flag = &flag},
    };
    const struct cli_syntax syntax = {
        .options = options, .option_count = COUNT_OF(options), .given = given};
    autoconfigfile struct config_file config = {.path = must_strdup("/a.conf")};
    struct error err = {0};
    bool taken = config_file_parse(contents, &config, &err) && config_apply(&config, &syntax, &err);
    if (taken ? *state != '/' : !text_starts(err.text, "/a.conf: "))
        abort();
    config_blame(&config, &err);
}

static void try_quoting(const char *text, enum quoting quoting)
{
    autobuf struct buf line = {0};
    autonames struct names words = {0};
    buf_append_text(&line, (char[]){(char)quoting, '\0'});
    shell_words_quote(&line, text, quoting);
    if (shell_words_split(buf_text(&line), &words) != quoting || words.count != 1 ||
        !text_equal(words.name[0], text))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup(size ? (const char *)data : "", size);
    autonames struct names words = {0};
    try_configuration((struct slice){data, size});
    shell_words_split(text, &words);
    try_quoting(text, QUOTING_NONE);
    try_quoting(text, QUOTING_SINGLE);
    try_quoting(text, QUOTING_DOUBLE);
    return 0;
}
