#include "cli/variables.h"

#include "base/file.h"
#include "base/text.h"

#include <ctype.h>
#include <iconv.h>

#define BLANKS " \t"
#define UTF8_BOM "\xef\xbb\xbf"

enum {
    FILE_MAX_SIZE = MIB
};

void variable_options_free(struct variable_options *options)
{
    arguments_free(&options->assignments);
    arguments_free(&options->files);
}

static bool is_name(const char *text)
{
    for (const char *at = text; *at; at++)
        if (!isalnum((uint8_t)*at) && !strchr("_.-", *at))
            return false;
    return *text != '\0';
}

/* Without a value, ours is passed on, if we have one. No message shows a value: it may be secret.
 */
static bool set_variable(json_t *into, const char *name, const char *value, struct error *err)
{
    if (!is_name(name))
        return fail(err, ERR_INVALID, "expected NAME=VALUE, with a name of letters, digits and _");
    if (!value && !(value = getenv(name)))
        return true;
    return json_object_set_new(into, name, json_string(value)) == 0 ||
           fail(err, ERR_INVALID, "the value of %s is not UTF-8", name);
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t size = strlen(text); size && strchr(BLANKS, text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

static bool starts_comment(const char *text)
{
    size_t blanks = strspn(text, BLANKS);
    return blanks && text[blanks] == '#';
}

/* Takes off a comment, blanks, and a pair of quotes around the whole value. */
static bool clean_value(char **value, struct error *err)
{
    char *start = *value + strspn(*value, BLANKS);
    if (*start == '"' || *start == '\'') {
        char *closing = strchr(start + 1, *start);
        if (!closing)
            return fail(err, ERR_INVALID, "the quote is not closed; a value must fit on one line");
        while (closing && closing[1] && !starts_comment(closing + 1))
            closing = strchr(closing + 1, *start);
        if (closing) {
            *closing = '\0';
            *value = start + 1;
            return true;
        }
    }
    for (char *hash = strchr(*value, '#'); hash; hash = strchr(hash + 1, '#'))
        if (hash > *value && starts_comment(hash - 1)) {
            *hash = '\0';
            break;
        }
    *value = trim(*value);
    return true;
}

static bool parse_line(char *line, json_t *into, struct error *err)
{
    /* Files that were joined have a mark in the middle. */
    while (text_starts(line, UTF8_BOM))
        line += strlen(UTF8_BOM);
    line = trim(line);
    if (!*line || *line == '#')
        return true;
    char *value = line;
    char *name = trim(strsep(&value, "="));
    if (text_starts(name, "export ") || text_starts(name, "export\t"))
        name = trim(name + strlen("export"));
    return (!value || clean_value(&value, err)) && set_variable(into, name, value, err);
}

/* Windows PowerShell writes UTF-16. */
bool decode_text(struct slice contents, struct buf *out, struct error *err)
{
    if (contents.size < 2 ||
        (memcmp(contents.data, "\xff\xfe", 2) != 0 && memcmp(contents.data, "\xfe\xff", 2) != 0)) {
        buf_append(out, contents.data, contents.size);
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return fail_errno(err, "read UTF-16");
    size_t capacity = contents.size * 2, room = capacity;
    char *from = (char *)contents.data, *to = (char *)buf_reserve(out, capacity);
    bool ok = iconv(converter, &from, &contents.size, &to, &room) != (size_t)-1;
    iconv_close(converter);
    buf_commit(out, capacity - room);
    return ok || fail(err, ERR_INVALID, "the file starts as UTF-16, but is not");
}

bool variables_parse(struct slice contents, json_t *into, struct error *err)
{
    autobuf struct buf text = {0};
    if (!decode_text(contents, &text, err))
        return false;
    if (strlen(buf_text(&text)) != text.size)
        return fail(err, ERR_INVALID, "the file holds a NUL byte: save it as UTF-8 text");
    char *line = (char *)text.data;
    for (size_t number = 1; line && *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (text_starts(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (!parse_line(line, into, err))
            return fail_wrap(err, "line %zu", number);
        line = next;
    }
    return true;
}

bool variables_gather(const struct variable_options *options, json_t *into, struct error *err)
{
    for (size_t i = 0; i < options->files.count; i++) {
        const char *path = options->files.item[i];
        autobuf struct buf contents = {0};
        if (!file_read(AT_FDCWD, path, FILE_MAX_SIZE, &contents, err))
            return fail_wrap(err, "--env-file");
        if (!variables_parse(buf_slice(&contents), into, err))
            return fail_wrap(err, "%s", path);
    }
    for (size_t i = 0; i < options->assignments.count; i++) {
        autofree char *name = must_strdup(options->assignments.item[i]);
        char *value = name;
        strsep(&value, "=");
        if (!set_variable(into, name, value, err))
            return fail_wrap(err, "--env '%s'", name);
    }
    return true;
}
