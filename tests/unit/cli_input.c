#include "unit.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/quantity.h"
#include "cli/suggest.h"
#include "cli/variables.h"

#define REFUSED UINT64_MAX

struct quantity_case {
    const char *text;
    uint64_t value;
};

static void expect_quantities(bool (*parse)(const char *, uint64_t *),
                              const struct quantity_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value = 0;
        assert_int_equal(parse(cases[i].text, &value) ? value : REFUSED, cases[i].value);
    }
}

static void sizes(void **state)
{
    (void)state;
    static const struct quantity_case cases[] = {
        {"512", 512},      {"512m", 512},      {"2G", 2048},      {"2GiB", 2048},
        {" 2 gb\r", 2048}, {"1.5g", 1536},     {".5Gi", 512},     {"524288k", 512},
        {"1k", 1},         {"", REFUSED},      {"g", REFUSED},    {"-1", REFUSED},
        {"1,5g", REFUSED}, {"2gigs", REFUSED}, {"1g1m", REFUSED}, {"99999999999", REFUSED},
    };
    expect_quantities(quantity_mebibytes, cases, COUNT_OF(cases));
}

static void durations(void **state)
{
    (void)state;
    static const struct quantity_case cases[] = {
        {"30", 30000},      {"30S", 30000},    {"500ms", 500},     {"0.25", 250}, {"1.5m", 90000},
        {"1h30m", 5400000}, {"2 min", 120000}, {"1d", 86400000},   {"0", 0},      {"", REFUSED},
        {"1h30", REFUSED},  {"soon", REFUSED}, {"1.2.3", REFUSED},
    };
    expect_quantities(quantity_milliseconds, cases, COUNT_OF(cases));
}

static bool parse_seconds(const char *text, uint64_t *out)
{
    uint32_t seconds = 0;
    bool ok = quantity_seconds(text, &seconds);
    *out = seconds;
    return ok;
}

static void whole_seconds(void **state)
{
    (void)state;
    static const struct quantity_case cases[] = {
        {"0", 0},
        {"1ms", 1},
        {"1.5", 2},
        {"1H 30m", 5400},
        {"49710d", 4294944000},
        {"49711d", REFUSED},
    };
    expect_quantities(parse_seconds, cases, COUNT_OF(cases));
}

static void expect_variables(struct slice contents, const char *json)
{
    json_auto_t *variables = json_object();
    autobuf struct buf text = {0};
    struct error err = {0};
    if (variables_parse(contents, variables, &err))
        json_append(&text, variables);
    else
        buf_append(&text, err.text, strcspn(err.text, ":"));
    assert_string_equal(buf_text(&text), json);
}

static void files_of_variables(void **state)
{
    (void)state;
    static const char *const same[] = {
        "A=1\nB=x y\n",
        "\357\273\277A=1\r\nB=x y",
        "A=1\rB=x y\r",
        "# note\n\n  A = 1 \n\t# B=2\nexport B=\"x y\"\n",
        "A=0\nA='1' # one\nB=x y\nNOT_SET_ANYWHERE\n",
    };
    for (size_t i = 0; i < COUNT_OF(same); i++)
        expect_variables(text_slice(same[i]), "{\"A\":\"1\",\"B\":\"x y\"}");
    expect_variables((struct slice){(const uint8_t *)"\xff\xfe"
                                                     "A\0=\0\xe9\0\r\0\n\0",
                                    12},
                     "{\"A\":\"\xc3\xa9\"}");
    expect_variables(text_slice("A=#b=$c\t# d\nF= # none\nG='a' b\nH=' #'"),
                     "{\"A\":\"#b=$c\",\"F\":\"\",\"G\":\"'a' b\",\"H\":\" #\"}");
    setenv("PASSED_ON", "yes", 1);
    expect_variables(text_slice("PASSED_ON\r\n"), "{\"PASSED_ON\":\"yes\"}");
    expect_variables(text_slice("A=1\r\n\r\nsome words\r\n"), "line 3");
    expect_variables(text_slice("=1"), "line 1");
    expect_variables(text_slice("A=\"open\nend\""), "line 1");
    expect_variables(text_slice("\nA=caf\xe9"), "line 2");
}

static void options_end_where_the_command_starts(void **state)
{
    (void)state;
    autoarguments struct arguments list = {0}, operands = {0};
    bool quiet = false;
    const char *user = NULL;
    uint32_t memory = 0;
    const struct cli_option options[] = {
        {"quiet", 'q', NULL, "", .flag = &quiet},
        {"user", 'u', "USER", "", .text = &user},
        {"env", 'e', "KEY", "", .list = &list},
        {"memory", 0, "SIZE", "", .mebibytes = &memory, .min = 1, .max = 4096},
    };
    const struct cli_syntax syntax = {"exec",
                                      "ARG...",
                                      "",
                                      NULL,
                                      options,
                                      COUNT_OF(options),
                                      .min_operands = 2,
                                      .command_operand = 2};
    char *argv[] = {"exec",     "-quroot", "-e", "A=-1", "box", "--env=B",
                    "--memory", "2g",      "ls", "-q",   "--",  "--help"};
    int status = -1;
    assert_true(cli_parse(&syntax, COUNT_OF(argv), argv, &operands, &status));
    assert_true(quiet);
    assert_string_equal(user, "root");
    assert_int_equal(memory, 2048);
    assert_int_equal(list.count, 2);
    assert_string_equal(list.item[0], "A=-1");
    assert_string_equal(list.item[1], "B");
    assert_int_equal(operands.count, 5);
    assert_string_equal(operands.item[3], "--");
}

static const char *suggest(const char *typed)
{
    static const char *const words[] = {"run", "rm", "suspend", "inspect", "env", "env-file"};
    struct suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        suggestion_offer(&suggestion, words[i]);
    return suggestion.best ? suggestion.best : "";
}

static void suggestions(void **state)
{
    (void)state;
    assert_string_equal(suggest("rnu"), "run");
    assert_string_equal(suggest("RM"), "rm");
    assert_string_equal(suggest("susp"), "suspend");
    assert_string_equal(suggest("envfile"), "env-file");
    assert_string_equal(suggest("banana"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes),
        cmocka_unit_test(durations),
        cmocka_unit_test(whole_seconds),
        cmocka_unit_test(files_of_variables),
        cmocka_unit_test(options_end_where_the_command_starts),
        cmocka_unit_test(suggestions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
