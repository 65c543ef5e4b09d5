#include "cli/completion.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/completion_names.h"
#include "cli/shell_words.h"

#include <stdio.h>
#include <strings.h>

extern const char bash_completion_start[], zsh_completion_start[], fish_completion_start[];

int completion_main(int argc, char **argv)
{
    const struct cli_syntax syntax = {
        .command = "completion",
        .operands = "bash|zsh|fish",
        .about = "Print a script that completes commands and options, and the names of sandboxes,\n"
                 "templates and checkpoints if a server answers within a second. An installed\n"
                 "Airlock comes with these scripts in place.",
        .examples = "source <(airlock completion bash)\n"
                    "source <(airlock completion zsh)    # after compinit\n"
                    "airlock completion fish | source",
        .min_operands = 1,
        .max_operands = 1,
    };
    autoarguments struct arguments operands = {0};
    int status = 0;
    if (!cli_parse(&syntax, argc, argv, &operands, &status))
        return status;
    const char *const scripts[][2] = {{"bash", bash_completion_start},
                                      {"zsh", zsh_completion_start},
                                      {"fish", fish_completion_start}};
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        if (strcasecmp(basename(operands.item[0]), scripts[i][0]) == 0) {
            fputs(scripts[i][1], stdout);
            return 0;
        }
    autofree char *complaint =
        must_format("there is completion for bash, zsh and fish, not for '%s'", operands.item[0]);
    return cli_misused(&syntax, complaint);
}

static void print_for_bash(const struct offers *offers, const char *kept, enum quoting quoting)
{
    for (size_t i = 0; i < offers->text.count; i++) {
        if (!text_starts(offers->text.name[i], kept))
            continue;
        autobuf struct buf quoted = {0};
        shell_words_quote(&quoted, offers->text.name[i] + strlen(kept), quoting);
        /* Readline takes a quote at either end for the opening or the closing one. */
        const char quote[] = {(char)quoting, '\0'}, *text = buf_text(&quoted);
        printf("%s%s%s\n", *text == *quote ? quote : "", text,
               quoted.size && text[quoted.size - 1] == *quote ? quote : "");
    }
}

static void find_offers(const struct command_group *program, char **words, size_t count,
                        struct offers *offers)
{
    static const char *const paths[] = {"none", "files", "folders"};
    completion_find(program, words, count, offers);
    puts(paths[offers->paths]);
    /* The wait for a server may be the end of us. */
    fflush(stdout);
    completion_add_names(offers);
}

/* Bash cuts words at = and : too, and leaves their quotes on, so we read the line ourselves. */
static void offer_to_bash(const struct command_group *program, const char *line, const char *tail)
{
    autonames struct names words = {0}, kept = {0};
    autooffers struct offers offers = {0};
    autofree char *head = must_strndup(line, strlen(line) - MIN_OF(strlen(line), strlen(tail)));
    enum quoting quoting = shell_words_split(head, &kept);
    shell_words_split(line, &words);
    if (words.count < 2 || words.count != kept.count)
        return;
    find_offers(program, words.name + 1, words.count - 1, &offers);
    print_for_bash(&offers, kept.name[kept.count - 1], quoting);
}

int completion_offer(const struct command_group *program, int argc, char **argv)
{
    if (argc == 4 && text_equal(argv[1], "bash")) {
        offer_to_bash(program, argv[2], argv[3]);
        return 0;
    }
    if (argc < 3 || !text_equal(argv[1], "words")) {
        cli_say("'" COMPLETION_COMMAND "' is for the scripts of 'airlock completion'");
        return CLI_EXIT_USAGE;
    }
    autooffers struct offers offers = {0};
    find_offers(program, argv + 2, (size_t)argc - 2, &offers);
    for (size_t i = 0; i < offers.text.count; i++)
        printf("%s\t%s\n", offers.text.name[i], offers.about.name[i]);
    return 0;
}
