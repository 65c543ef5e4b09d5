#include "cli/variables.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/lines.h"

#include <ctype.h>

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
