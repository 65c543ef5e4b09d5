#include "cli/config_text.h"

#include "base/text.h"
#include "cli/lines.h"
#include "cli/suggest.h"

#include <ctype.h>
#include <strings.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

enum {
    NAME_MAX_SIZE = 32
};

void config_file_free(struct config_file *config)
{
    for (struct setting *at = config->setting; config->count; config->count--, at++) {
        if (at->value)
            explicit_bzero(at->value, strlen(at->value));
        free(at->value);
        free(at->name);
    }
    free(config->setting);
    free(config->path);
    *config = (struct config_file){0};
}

/* These come with text that is copied from a page, and would quietly become part of a path. */
static bool has_typography(const char *value)
{
    static const char *const marks[] = {"\u2018", "\u2019", "\u201c", "\u201d", "\u00a0", "\u200b"};
    size_t size = strlen(value);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (text_starts(value, marks[i]) ||
            (size >= strlen(marks[i]) && text_equal(value + size - strlen(marks[i]), marks[i])))
            return true;
    return false;
}

/* `rest` follows the name. As on a command line, a blank will do for the equals sign. */
static bool find_value(char *rest, char **value, struct error *err)
{
    char *start = rest + strspn(rest, BLANKS);
    if (!*start || (start > rest && *start == '#'))
        return true;
    if (start == rest && *start != '=')
        return fail(err, ERR_INVALID, "expected name = value");
    *value = start + (*start == '=');
    return line_clean_value(value, err) &&
           (!has_typography(*value) ||
            fail(err, ERR_INVALID,
                 "the value has a curly quote or a special space around it: use plain ones"));
}

static bool parse_line(char *line, size_t number, void *context, struct error *err)
{
    struct config_file *config = context;
    if (*line == ';')
        return true;
    if (*line == '[')
        return fail(err, ERR_INVALID, "this file has no sections: remove the line");
    line += strspn(line, "-");
    size_t size = strspn(line, NAME_CHARACTERS);
    char *value = NULL;
    if (!size || size > NAME_MAX_SIZE)
        return fail(err, ERR_INVALID, "expected name = value");
    if (!find_value(line + size, &value, err))
        return false;
    if (config->count == CONFIG_MAX_SETTINGS)
        return fail(err, ERR_INVALID, "a file may have %d settings", CONFIG_MAX_SETTINGS);

    char *name = must_strndup(line, size);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((uint8_t)*at));
    config->setting = must_realloc(config->setting, (config->count + 1) * sizeof(struct setting));
    config->setting[config->count++] =
        (struct setting){name, value ? must_strdup(value) : NULL, number};
    return true;
}

bool config_file_parse(struct slice contents, struct config_file *config, struct error *err)
{
    return lines_visit(contents, parse_line, config, err) || fail_wrap(err, "%s", config->path);
}

static bool store_flag(const struct cli_option *option, const char *value, struct error *err)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(value ? value : "true", words[i]) == 0) {
            *option->flag = i % 2;
            return true;
        }
    return fail(err, ERR_INVALID, "%s takes true or false, not '%s'", option->name, value);
}

/* What the table says of a value shows whether it has a path, and where. */
static const char *find_path(const struct cli_option *option, const char *value)
{
    if (text_equal(option->value_name, "FILE") || text_equal(option->value_name, "DIR"))
        return value;
    const char *equals = strchr(value, '=');
    return equals && strstr(option->value_name, "=FILE") ? equals + 1 : NULL;
}

static bool anchor_path(const struct config_file *config, const struct cli_option *option,
                        struct setting *setting, struct error *err)
{
    const char *path = find_path(option, setting->value);
    if (!path || !*path || *path == '/')
        return true;
    if (*path == '~' || *path == '$')
        return fail(err, ERR_INVALID, "no shell expands the %c in %s: write the path in full",
                    *path, option->name);
    autofree char *typed = setting->value;
    setting->value =
        must_format("%.*s%.*s/%s", (int)(path - typed), typed,
                    (int)(strrchr(config->path, '/') - config->path), config->path, path);
    return true;
}

static bool apply(const struct config_file *config, const struct cli_option *option,
                  bool overridden, struct setting *setting, struct error *err)
{
    if (option->one_off)
        return fail(err, ERR_INVALID, "--%s is for the command line alone", option->name);
    for (const struct setting *at = config->setting; !option->list && at < setting; at++)
        if (text_equal(at->name, setting->name))
            return fail(err, ERR_INVALID, "%s is already set on line %zu", at->name, at->line);
    if (!option->flag && (!setting->value || !*setting->value))
        return fail(err, ERR_INVALID, "%s needs a value: %s", option->name, option->value_name);
    if (overridden)
        return true;
    setting->applied = true;
    if (option->flag)
        return store_flag(option, setting->value, err);
    return anchor_path(config, option, setting, err) && cli_store(option, setting->value, err);
}

static bool fail_at(const struct config_file *config, const struct setting *setting,
                    struct error *err)
{
    return fail_wrap(err, "%s: line %zu", config->path, setting->line);
}

static bool apply_by_name(const struct config_file *config, const struct cli_syntax *syntax,
                          struct setting *setting, struct error *err)
{
    struct suggestion suggestion = {.typed = setting->name};
    for (size_t i = 0; i < syntax->option_count; i++) {
        const struct cli_option *option = &syntax->options[i];
        const char *variable = option->variable ? getenv(option->variable) : NULL;
        if (text_equal(setting->name, option->name))
            return apply(config, option, syntax->given[i] || (variable && *variable), setting, err);
        if (!option->one_off)
            suggestion_offer(&suggestion, option->name);
    }
    if (suggestion.best)
        return fail(err, ERR_INVALID, "unknown name '%s'. Did you mean '%s'?", setting->name,
                    suggestion.best);
    bool is_variable = text_starts(setting->name, "airlock-") || text_starts(setting->name, "aws-");
    return fail(err, ERR_INVALID, "unknown name '%s'. %s", setting->name,
                is_variable ? "Variables go in airlock.env" : "'airlock serve --help' lists them");
}

bool config_apply(struct config_file *config, const struct cli_syntax *syntax, struct error *err)
{
    for (size_t i = 0; i < config->count; i++)
        if (!apply_by_name(config, syntax, &config->setting[i], err))
            return fail_at(config, &config->setting[i], err);
    return true;
}

bool config_apply_one(struct config_file *config, const struct cli_option *option,
                      struct error *err)
{
    for (size_t i = 0; i < config->count; i++)
        if (text_equal(config->setting[i].name, option->name) &&
            !apply(config, option, false, &config->setting[i], err))
            return fail_at(config, &config->setting[i], err);
    return true;
}

static bool has_word(const char *text, const char *word)
{
    static const char edges[] = " '\":,;`";
    for (const char *at = text; *word && (at = strstr(at, word)); at++)
        if ((at == text || strchr(edges, at[-1])) && strchr(edges, at[strlen(word)]))
            return true;
    return false;
}

/* A complaint names the flag, or quotes the value, or both. A plain number could be anything. */
static int rate_blame(const struct setting *setting, const char *complaint)
{
    autofree char *flag = must_format("--%s", setting->name);
    const char *value = setting->value ? setting->value : "";
    bool named = has_word(complaint, flag);
    bool quoted = has_word(complaint, value) && (named || value[strspn(value, "0123456789")]);
    return setting->applied ? 2 * named + quoted : 0;
}

void config_blame(const struct config_file *config, struct error *err)
{
    const struct setting *culprit = NULL;
    int most = 0;
    for (size_t i = 0; i < config->count; i++) {
        int blame = rate_blame(&config->setting[i], err->text);
        if (blame > most) {
            most = blame;
            culprit = &config->setting[i];
        }
    }
    if (culprit)
        fail_at(config, culprit, err);
}
