#include "unit.h"

#include "base/text.h"
#include "cli/config_text.h"

#define PATH "/etc/a/a.conf"

struct values {
    const char *state, *proxy;
    struct arguments profiles;
    uint32_t pool;
    bool emulate, stop;
    struct config_file config;
};

static void values_free(struct values *values)
{
    arguments_free(&values->profiles);
    config_file_free(&values->config);
}

#define autovalues __attribute__((cleanup(values_free)))

/* As `airlock serve FLAG` would. `flag` may be NULL. */
static bool configure(const char *text, const char *flag, struct values *out, struct error *err)
{
    const struct cli_option options[] = {
        {"state", 0, "DIR", "", .text = &out->state},
        {"upstream-proxy", 0, "URL", "", .text = &out->proxy, .variable = "TEST_PROXY"},
        {"profile", 0, "NAME=FILE", "", .list = &out->profiles},
        {"pool", 0, "N", "", .number = &out->pool, .max = 10},
        {"emulate", 'e', NULL, "", .flag = &out->emulate},
        {"stop", 0, NULL, "", .flag = &out->stop, .one_off = true},
    };
    bool given[COUNT_OF(options)] = {0};
    const struct cli_syntax syntax = {"serve", .options = options,
                                      .option_count = COUNT_OF(options), .given = given};
    int status = 0;
    assert_true(cli_parse(&syntax, flag ? 2 : 1, (char *[]){"serve", (char *)flag}, NULL, &status));
    out->config.path = must_strdup(PATH);
    return config_file_parse(text_slice(text), &out->config, err) &&
           config_apply(&out->config, &syntax, err);
}

static void spellings_of_one_setting(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "upstream-proxy=a#b c",
        "\xef\xbb\xbf# note\r\n\r\n  upstream-proxy\t=\ta#b c  \r\n",
        "; note\rUPSTREAM_PROXY = \"a#b c\" # note\r",
        "--upstream-proxy 'a#b c'\n",
        "-Upstream-Proxy=a#b c # note",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        autovalues struct values values = {0};
        struct error err;
        assert_true(configure(texts[i], NULL, &values, &err));
        assert_string_equal(values.proxy, "a#b c");
    }
}

static void flags_are_true_or_false(void **state)
{
    (void)state;
    static const char *const texts[] = {"emulate = False", "emulate",       "emulate = NO",
                                        "--emulate # a",   "emulate = off", "emulate = 'yes'"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        autovalues struct values values = {.emulate = !(i % 2)};
        struct error err;
        assert_true(configure(texts[i], NULL, &values, &err));
        assert_int_equal(values.emulate, i % 2);
    }
}

static void paths_start_at_the_folder(void **state)
{
    (void)state;
    autovalues struct values values = {0};
    struct error err;
    assert_true(configure("state = ../s\nprofile = a=a.json\nprofile = b=/b\nupstream-proxy = p",
                          NULL, &values, &err));
    assert_string_equal(values.state, "/etc/a/../s");
    assert_int_equal(values.profiles.count, 2);
    assert_string_equal(values.profiles.item[0], "a=/etc/a/a.json");
    assert_string_equal(values.profiles.item[1], "b=/b");
    assert_string_equal(values.proxy, "p");
}

static void flags_and_variables_win(void **state)
{
    (void)state;
    static const char text[] = "pool = 3\nprofile = a=/a\nemulate = no\nupstream-proxy = p";
    autovalues struct values number = {0}, list = {0}, letter = {0};
    struct error err;
    assert_true(configure(text, "--pool=0", &number, &err));
    assert_int_equal(number.pool, 0);
    setenv("TEST_PROXY", "", true);
    assert_true(configure(text, "--profile=b=b", &list, &err));
    assert_int_equal(list.profiles.count, 1);
    assert_string_equal(list.profiles.item[0], "b=b");
    assert_string_equal(list.proxy, "p");
    setenv("TEST_PROXY", "q", true);
    assert_true(configure(text, "-e", &letter, &err));
    unsetenv("TEST_PROXY");
    assert_true(letter.emulate);
    assert_int_equal(letter.pool, 3);
    assert_null(letter.proxy);
}

static void refusals_name_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\r\n\r\npol = 1", "line 3: unknown name 'pol'. Did you mean 'pool'?"},
        {"AWS_REGION=x", "line 1: unknown name 'aws-region'. Variables go in airlock.env"},
        {"pool = 1\nPOOL = 1", "line 2: pool is already set on line 1"},
        {"pool = 11", "line 1: --pool takes a whole number from 0 to 10, not '11'"},
        {"state = # none", "line 1: state needs a value: DIR"},
        {"state", "line 1: state needs a value: DIR"},
        {"emulate = maybe", "line 1: emulate takes true or false, not 'maybe'"},
        {"stop = false", "line 1: --stop is for the command line alone"},
        {"[server]", "line 1: this file has no sections: remove the line"},
        {"pool: 1", "line 1: expected name = value"},
        {"postgres://me:secret@db", "line 1: expected name = value"},
        {"state = ~/s", "line 1: no shell expands the ~ in state: write the path in full"},
        {"state = \"/s", "line 1: the quote is not closed; a value must fit on one line"},
        {"state = \u201c/s\u201d",
         "line 1: the value has a curly quote or a special space around it: use plain ones"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autovalues struct values values = {0};
        autofree char *expected = must_format(PATH ": %s", cases[i][1]);
        struct error err;
        assert_false(configure(cases[i][0], NULL, &values, &err));
        assert_string_equal(err.text, expected);
    }
}

static void later_complaints_get_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--profile takes no \"b=/b\"", PATH ": line 3: "},
        {"open /s: gone", PATH ": line 4: "},
        {"at most 3 of /something", ""},
        {"--upstream-proxy is wrong", ""},
    };
    autovalues struct values values = {0};
    struct error err;
    assert_true(configure("pool=3\nprofile=a=/a\nprofile=b=/b\nstate=/s\nupstream-proxy=p",
                          "--upstream-proxy=q", &values, &err));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree char *expected = must_format("%s%s", cases[i][1], cases[i][0]);
        error_set(&err, ERR_INVALID, "%s", cases[i][0]);
        config_blame(&values.config, &err);
        assert_string_equal(err.text, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_setting),
        cmocka_unit_test(flags_are_true_or_false),
        cmocka_unit_test(paths_start_at_the_folder),
        cmocka_unit_test(flags_and_variables_win),
        cmocka_unit_test(refusals_name_line_and_cause),
        cmocka_unit_test(later_complaints_get_their_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
