#include "cli/variables.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/lines.h"

#include <ctype.h>
#include <iconv.h>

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

static bool parse_line(char *line, size_t number, void *into, struct error *err)
{
    (void)number;
    char *value = line;
    char *name = line_trim(strsep(&value, "="));
    if (text_starts(name, "export ") || text_starts(name, "export\t"))
        name = line_trim(name + strlen("export"));
    return (!value || line_clean_value(&value, err)) && set_variable(into, name, value, err);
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
    return lines_visit(contents, parse_line, into, err);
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
