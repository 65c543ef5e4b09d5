#include "cli/options.h"

#include "base/text.h"
#include "cli/catalog.h"
#include "cli/cli.h"
#include "cli/quantity.h"
#include "cli/suggest.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LABEL_SIZE = 64
};

struct parse {
    const struct cli_syntax *syntax;
    char **rest; /* the arguments still to come */
    char **end;
    bool help;
    struct cli_option help_option;
};

void arguments_free(struct arguments *arguments)
{
    free(arguments->item);
    *arguments = (struct arguments){0};
}

static void arguments_add(struct arguments *arguments, const char *text)
{
    arguments->item = must_realloc(arguments->item, (arguments->count + 1) * sizeof(text));
    arguments->item[arguments->count++] = text;
}

/* The table's options, then --help, then NULL. */
static const struct cli_option *option_at(const struct parse *parse, size_t index)
{
    if (index < parse->syntax->option_count)
        return &parse->syntax->options[index];
    return index == parse->syntax->option_count ? &parse->help_option : NULL;
}

static int format_label(char label[LABEL_SIZE], const struct cli_option *option)
{
    char letter[] = {'-', option->letter, ',', '\0'};
    text_format(label, LABEL_SIZE, "%3s --%s %s", option->letter ? letter : "", option->name,
                option->value_name ? option->value_name : "");
    return (int)strlen(label);
}

static void print_help(const struct parse *parse)
{
    const struct cli_syntax *syntax = parse->syntax;
    printf("Usage: airlock %s [OPTIONS]%s%s\n\n%s\n\nOptions:\n", syntax->command,
           syntax->operands ? " " : "", syntax->operands ? syntax->operands : "", syntax->about);
    const struct cli_option *option = NULL;
    char label[LABEL_SIZE];
    int width = 0;
    for (size_t i = 0; (option = option_at(parse, i)); i++) {
        int size = option->help ? format_label(label, option) : 0;
        width = MAX_OF(width, size);
    }
    for (size_t i = 0; (option = option_at(parse, i)); i++)
        if (option->help && format_label(label, option))
            printf("  %-*s  %s\n", width, label, option->help);
    if (!syntax->examples)
        return;
    puts("\nExamples:");
    for (const char *line = syntax->examples; *line;) {
        line += strspn(line, " ");
        int size = (int)strcspn(line, "\n");
        printf("  %.*s\n", size, line);
        line += size + (line[size] == '\n');
    }
}

static bool store_number(const struct cli_option *option, const char *value, struct error *err)
{
    uint64_t number = 0;
    if (option->mebibytes && !quantity_mebibytes(value, &number))
        return fail(err, ERR_INVALID, "--%s takes a size such as 512m or 2g, not '%s'",
                    option->name, value);
    if ((option->number && !text_to_number(value, UINT32_MAX, &number)) || number < option->min ||
        number > option->max)
        return fail(err, ERR_INVALID, "--%s takes %s from %" PRIu32 " to %" PRIu32 "%s, not '%s'",
                    option->name, option->number ? "a whole number" : "a size", option->min,
                    option->max, option->number ? "" : " MiB", value);
    if (option->number)
        *option->number = (uint32_t)number;
    if (option->mebibytes)
        *option->mebibytes = (uint32_t)number;
    return true;
}

static bool store_duration(const struct cli_option *option, const char *value, struct error *err)
{
    option->duration->given = true;
    return quantity_seconds(value, &option->duration->seconds) ||
           fail(err, ERR_INVALID, "--%s takes a time such as 30s, 5m or 1h30m, not '%s'",
                option->name, value);
}

bool cli_store(const struct cli_option *option, const char *value, struct error *err)
{
    if (option->text)
        *option->text = value;
    else if (option->list)
        arguments_add(option->list, value);
    else if (option->duration)
        return store_duration(option, value, err);
    else
        return store_number(option, value, err);
    return true;
}

/* `value` is what came attached to the option, or NULL. */
static bool store(struct parse *parse, const struct cli_option *option, const char *value,
                  struct error *err)
{
    if (parse->syntax->given && option != &parse->help_option)
        parse->syntax->given[option - parse->syntax->options] = true;
    if (option->flag) {
        *option->flag = !value || text_equal(value, "true");
        return *option->flag || text_equal(value, "false") ||
               fail(err, ERR_INVALID, "--%s takes no value", option->name);
    }
    if (!value && parse->rest < parse->end && !text_equal(*parse->rest, "--"))
        value = *parse->rest++;
    if (!value)
        return fail(err, ERR_INVALID, "--%s needs a value: %s", option->name, option->value_name);
    return cli_store(option, value, err);
}

static bool take_long(struct parse *parse, const char *text, struct error *err)
{
    size_t size = strcspn(text, "=");
    autofree char *name = must_strndup(text, size);
    struct suggestion suggestion = {.typed = name};
    const struct cli_option *option = NULL;
    for (size_t i = 0; (option = option_at(parse, i)); i++) {
        if (text_equal(name, option->name))
            return store(parse, option, text[size] ? text + size + 1 : NULL, err);
        if (option->help)
            suggestion_offer(&suggestion, option->name);
    }
    if (suggestion.best)
        return fail(err, ERR_INVALID, "unknown option '--%s'. Did you mean '--%s'?", name,
                    suggestion.best);
    return fail(err, ERR_INVALID, "unknown option '--%s'", name);
}

static bool take_letters(struct parse *parse, const char *letters, struct error *err)
{
    const struct cli_option *option = NULL;
    if (parse->syntax->command_operand && (text_equal(letters, "it") || text_equal(letters, "ti")))
        return fail(err, ERR_INVALID,
                    "commands have no terminal, so use -i without -t; 'airlock shell' has one "
                    "without either");
    /* Or -template would quietly mean the template "emplate". */
    for (size_t i = 0; letters[1] && (option = option_at(parse, i)); i++)
        if (text_equal(letters, option->name))
            return fail(err, ERR_INVALID, "unknown option '-%s'. Did you mean '--%s'?", letters,
                        letters);
    for (; *letters; letters++) {
        size_t i = 0;
        while ((option = option_at(parse, i)) && option->letter != *letters)
            i++;
        if (!option)
            return fail(err, ERR_INVALID, "unknown option '-%c'", *letters);
        if (!option->flag)
            return store(parse, option, letters[1] ? letters + 1 + (letters[1] == '=') : NULL, err);
        if (!store(parse, option, NULL, err))
            return false;
    }
    return true;
}

static bool take_all(struct parse *parse, struct arguments *operands, struct error *err)
{
    const struct cli_syntax *syntax = parse->syntax;
    for (bool options_ended = false; parse->rest < parse->end && !parse->help;) {
        const char *text = *parse->rest++;
        bool ok = true;
        if (options_ended || text[0] != '-' || !text[1]) {
            if (!syntax->operands || !operands)
                return fail(err, ERR_INVALID, "'%s' takes options only, not '%s'", syntax->command,
                            text);
            if (syntax->max_operands && operands->count == syntax->max_operands)
                return fail(err, ERR_INVALID, "'%s' takes %s, so '%s' is one too many",
                            syntax->command, syntax->operands, text);
            arguments_add(operands, text);
            options_ended |= operands->count == syntax->command_operand;
        } else if (text_equal(text, "--")) {
            options_ended = true;
        } else {
            ok = text[1] == '-' ? take_long(parse, text + 2, err)
                                : take_letters(parse, text + 1, err);
        }
        if (!ok)
            return false;
    }
    return parse->help || (operands ? operands->count : 0) >= syntax->min_operands ||
           fail(err, ERR_INVALID, "'%s' needs %s", syntax->command, syntax->operands);
}

int cli_misused(const struct cli_syntax *syntax, const char *complaint)
{
    cli_say("%s", complaint);
    fprintf(stderr, "See 'airlock %s --help'.\n", syntax->command);
    return syntax->failure_status ? syntax->failure_status : CLI_EXIT_USAGE;
}

bool cli_parse(const struct cli_syntax *syntax, int argc, char **argv, struct arguments *operands,
               int *status)
{
    struct parse parse = {.syntax = syntax, .rest = argv + 1, .end = argv + argc};
    parse.help_option =
        (struct cli_option){"help", 'h', NULL, "show this help", .flag = &parse.help};
    struct error err = {0};
    *status = 0;
    if (catalog_take_syntax(syntax))
        return false;
    if (!take_all(&parse, operands, &err)) {
        *status = cli_misused(syntax, err.text);
        return false;
    }
    if (parse.help)
        print_help(&parse);
    return !parse.help;
}
