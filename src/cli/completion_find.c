#include "cli/completion_find.h"

#include "base/text.h"
#include "cli/catalog.h"

struct search {
    char **word, **typed; /* the next one, and the last */
    bool commands_only;   /* after `help` */
    struct offers *offers;
};

/* What the words before the last come to. */
struct position {
    const struct cli_option *awaits_value;
    size_t operands;
    bool options_ended;
};

void offers_free(struct offers *offers)
{
    names_free(&offers->text);
    names_free(&offers->about);
}

void offers_add(struct offers *offers, const char *value, const char *about)
{
    autofree char *word = must_format("%.*s%s", (int)offers->value_at, offers->typed, value);
    if (!text_starts(word, offers->typed) || names_have(&offers->text, word))
        return;
    names_add(&offers->text, word);
    names_add(&offers->about, about);
}

/* `label` is how the usage names a value: SANDBOX, NAME=FILE, or choices such as N|default. */
static void offer_by_label(const char *label, struct offers *offers)
{
    autofree char *copy = must_strdup(label);
    char *rest = copy;
    for (const char *choice = NULL; (choice = strsep(&rest, "|"));) {
        if (text_equal(choice, "SANDBOX"))
            offers->wants = WANTS_SANDBOXES;
        else if (text_equal(choice, "TEMPLATE"))
            offers->wants = WANTS_TEMPLATES;
        else if (text_equal(choice, "CHECKPOINT"))
            offers->wants = WANTS_CHECKPOINTS;
        else if (text_equal(choice, "FILE"))
            offers->paths = PATHS_FILES;
        else if (!offers->paths && (text_equal(choice, "DIR") || text_equal(choice, "CONTEXT")))
            offers->paths = PATHS_FOLDERS;
        else if (*choice >= 'a' && *choice <= 'z')
            offers_add(offers, choice, "");
    }
}

static void offer_value(const struct cli_option *option, struct offers *offers)
{
    /* A working folder is the guest's. */
    if (text_equal(option->name, "template"))
        offers->wants = WANTS_TEMPLATES;
    else if (!text_equal(option->name, "workdir"))
        offer_by_label(option->value_name, offers);
}

/* The usage's word for an operand, without brackets and dots; NULL past the last. */
static char *operand_label(const struct cli_syntax *syntax, size_t index)
{
    autofree char *copy = must_strdup(syntax->operands ? syntax->operands : "");
    char *rest = copy;
    for (char *word = NULL; (word = strsep(&rest, " "));) {
        bool repeats = strstr(word, "...") != NULL;
        word += strspn(word, "[");
        word[strcspn(word, "[].")] = '\0';
        if (*word && !text_equal(word, "--") && (repeats || index-- == 0))
            return must_strdup(word);
    }
    return NULL;
}

static void offer_operand(const struct cli_syntax *syntax, size_t index, struct offers *offers)
{
    autofree char *label = operand_label(syntax, index);
    if (!label)
        return;
    if (text_equal(syntax->command, "cp")) {
        offers->paths = PATHS_FILES;
        offers->as_copy_side = !strpbrk(offers->typed, "/:");
        offers->wants = offers->as_copy_side ? WANTS_SANDBOXES : WANTS_NOTHING;
    } else if (text_starts(syntax->command, "template ") &&
               (text_equal(label, "NAME") || text_equal(label, "SOURCE"))) {
        offers->wants = WANTS_TEMPLATES;
    } else {
        offer_by_label(label, offers);
    }
}

static void offer_options(const struct cli_syntax *syntax, struct offers *offers)
{
    for (size_t i = 0; i < syntax->option_count; i++) {
        autofree char *flag = must_format("--%s", syntax->options[i].name);
        if (syntax->options[i].help)
            offers_add(offers, flag, syntax->options[i].help);
    }
    offers_add(offers, "--help", "show this help");
}

/* The option of `word` that takes a value, or NULL. `*value` is NULL unless that is attached. */
static const struct cli_option *find_option(const struct cli_syntax *syntax, const char *word,
                                            const char **value)
{
    const bool is_long = word[1] == '-';
    for (const char *at = word + 1 + is_long; *at; at++) {
        size_t size = is_long ? strcspn(at, "=") : 1;
        for (size_t i = 0; i < syntax->option_count; i++) {
            const struct cli_option *option = &syntax->options[i];
            bool fits = is_long ? strncmp(option->name, at, size) == 0 && !option->name[size]
                                : option->letter == *at;
            if (fits && !option->flag) {
                *value = at[size] ? at + size + (at[size] == '=') : NULL;
                return option;
            }
        }
        if (is_long)
            break;
    }
    return NULL;
}

static void note_value(const struct cli_option *option, const char *value, struct offers *offers)
{
    if (text_equal(option->name, "state"))
        offers->state = value;
    else if (text_equal(option->name, "sandbox"))
        offers->sandbox = value;
}

static void pass_word(const struct cli_syntax *syntax, const char *word, struct position *at,
                      struct offers *offers)
{
    if (at->awaits_value) {
        note_value(pointer_move((void *)&at->awaits_value), word, offers);
    } else if (at->options_ended || word[0] != '-' || !word[1]) {
        autofree char *label = operand_label(syntax, at->operands++);
        if (label && text_equal(label, "SANDBOX"))
            offers->sandbox = word;
        at->options_ended |= at->operands == syntax->command_operand;
    } else if (text_equal(word, "--")) {
        at->options_ended = true;
    } else {
        const char *value = NULL;
        const struct cli_option *option = find_option(syntax, word, &value);
        if (value)
            note_value(option, value, offers);
        else
            at->awaits_value = option;
    }
}

static void search_command(const struct cli_syntax *syntax, void *context)
{
    struct search *search = context;
    struct offers *offers = search->offers;
    struct position at = {0};
    if (search->commands_only)
        return;
    while (search->word < search->typed)
        pass_word(syntax, *search->word++, &at, offers);

    const char *typed = offers->typed, *value = NULL;
    if (at.awaits_value) {
        offer_value(at.awaits_value, offers);
    } else if (at.options_ended || (*typed != '-' && (*typed || syntax->operands))) {
        offer_operand(syntax, at.operands, offers);
    } else if (*typed && (at.awaits_value = find_option(syntax, typed, &value)) && value) {
        offers->value_at = (size_t)(value - typed);
        offer_value(at.awaits_value, offers);
    } else {
        offer_options(syntax, offers);
    }
}

static void search_group(const struct command_group *group, void *context)
{
    struct search *search = context;
    const struct subcommand *end = group->subcommands + group->count;
    if (search->word < search->typed && text_equal(*search->word, "help")) {
        search->commands_only = true;
        search->word++;
    }
    if (search->word == search->typed) {
        for (const struct subcommand *at = group->subcommands; at < end; at++)
            if (at->summary)
                offers_add(search->offers, at->name, at->summary);
        if (*search->offers->typed == '-')
            offers_add(search->offers, "--help", "show this help");
        return;
    }
    const char *name = *search->word++;
    for (const struct subcommand *at = group->subcommands; at < end; at++)
        if (catalog_has(at) && subcommand_is(at, name))
            catalog_visit(at, &(struct catalog_visitor){search_command, search_group, search});
}

void completion_find(const struct command_group *program, char **words, size_t count,
                     struct offers *offers)
{
    offers->typed = words[count - 1];
    search_group(program, &(struct search){words, words + count - 1, .offers = offers});
}
