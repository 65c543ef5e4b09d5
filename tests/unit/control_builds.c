#include "quoted_json.h"

#include "control/build/work.h"
#include "image/plan/plan.h"

static void keep_line(void *lines, const char *line)
{
    buf_printf(lines, "%s|", line);
}

static void expect_lines(const char *output, const char *wanted)
{
    /* However it is cut into chunks. */
    for (size_t size = 1; size <= strlen(output); size += 2) {
        struct line_splitter splitter = {0};
        autobuf struct buf lines = {0};
        for (struct reader rest = rd_start(text_slice(output)); rest.left;)
            lines_feed(&splitter, rd_take(&rest, MIN_OF(size, rest.left)), keep_line, &lines);
        lines_flush(&splitter, keep_line, &lines);
        assert_string_equal(buf_text(&lines), wanted);
    }
}

static void output_becomes_plain_lines(void **unused)
{
    (void)unused;
    expect_lines("a\r\nb\n\nc", "a|b||c|");
    expect_lines("10%\r50%\r100%\r\ndone\n", "100%|done|");
    expect_lines("\x1b[1;31mred\x1b[0m \xe2\x82\xac\n", "red \xe2\x82\xac|");
    expect_lines("a\tb\x1b\nc\n", "a   b|c|");
}

static void a_long_line_is_broken_between_characters(void **unused)
{
    (void)unused;
    struct line_splitter splitter = {0};
    autobuf struct buf lines = {0};
    for (int i = 0; i < BUILD_LINE_SIZE; i++)
        lines_feed(&splitter, text_slice("\xe2\x82\xac"), keep_line, &lines);
    lines_flush(&splitter, keep_line, &lines);
    assert_true(utf8_valid(buf_slice(&lines)));
    assert_int_equal(lines.size, 3 * BUILD_LINE_SIZE + 4);
}

/* Takes the steps on an image with this configuration. */
static void expect_config(const char *image, const char *steps, const char *wanted)
{
    json_auto_t *config = json_of(image);
    json_auto_t *list = json_of(steps);
    json_auto_t *expected = json_of(wanted);
    __attribute__((cleanup(stage_free))) struct stage stage = {0};
    stage_begin(&stage, "origin", config);
    for (size_t i = 0; i < json_array_size(list); i++)
        assert_true(stage_configure(&stage, json_array_get(list, i), &(struct error){0}));
    autofree char *got = json_dumps(stage.config, JSON_SORT_KEYS);
    autofree char *text = json_dumps(expected, JSON_SORT_KEYS);
    assert_string_equal(got, text);
}

static void settings_follow_a_dockerfiles_rules(void **unused)
{
    (void)unused;
    expect_config("{'env': {'A': 'old'}}", "[{'do': 'env', 'vars': {'A': 'new', 'B': '$A'}}]",
                  "{'env': {'A': 'new', 'B': 'old'}}");
    expect_config("{}", "[{'do': 'env', 'vars': {'PATH': '/x:$PATH'}}]",
                  "{'env': {'PATH': '/x:" GUEST_DEFAULT_PATH "'}}");
    expect_config("{'env': {'A': 'env'}}",
                  "[{'do': 'arg', 'name': 'A', 'value': 'arg'}, {'do': 'arg', 'name': 'B',"
                  " 'value': 'b'}, {'do': 'user', 'user': '$A-$B'}]",
                  "{'env': {'A': 'env'}, 'user': 'arg-b'}");
    expect_config(
        "{}",
        "[{'do': 'arg', 'name': 'A', 'value': 'arg'}, {'do': 'env', 'vars': {'A': '$A-env'}},"
        " {'do': 'user', 'user': '$A'}]",
        "{'env': {'A': 'arg-env'}, 'user': 'arg-env'}");
    expect_config("{'shell': []}", "[{'do': 'cmd', 'argv': ['c'], 'in_shell': true}]",
                  "{'env': {}, 'shell': [], 'cmd': ['/bin/sh', '-c', 'c']}");
    expect_config(
        "{'shell': ['old']}",
        "[{'do': 'entrypoint', 'argv': ['e'], 'in_shell': true},"
        " {'do': 'shell', 'argv': ['new']}, {'do': 'cmd', 'argv': ['c'], 'in_shell': true}]",
        "{'env': {}, 'shell': ['new'], 'entrypoint': ['old', 'e'], 'cmd': ['new', 'c']}");
    expect_config("{'workdir': '/a/b'}", "[{'do': 'workdir', 'path': '../c/./d//'}]",
                  "{'env': {}, 'workdir': '/a/c/d'}");
    expect_config("{}", "[{'do': 'workdir', 'path': '../..'}]", "{'env': {}, 'workdir': '/'}");
    expect_config("{'cmd': ['old']}", "[{'do': 'entrypoint', 'argv': ['e']}]",
                  "{'env': {}, 'entrypoint': ['e']}");
    expect_config("{'user': 'u'}",
                  "[{'do': 'cmd', 'argv': ['c']}, {'do': 'entrypoint', 'argv': ['e']},"
                  " {'do': 'start', 'image_command': true}]",
                  "{'env': {}, 'user': 'u', 'cmd': ['c'], 'entrypoint': ['e'], 'start': {'apps':"
                  " [{'argv': ['e', 'c'], 'cwd': '/', 'user': 'u'}], 'ready': null,"
                  " 'timeout_ms': 120000}}");
    expect_config("{'start': {'apps': []}}", "[{'do': 'start'}]", "{'env': {}}");
}

static void a_wrong_plan_is_refused_by_step_and_field(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"{'do': 'from'}, {'do': 'run', 'argv': ['x']}", NULL},
        {"", "a build has 1 to 512 steps"},
        {"{'do': 'run', 'argv': ['x']}", "step 1: the first step must be from"},
        {"{'do': 'from', 'stage': 0}", "step 1: stage must be"},
        {"{'do': 'from', 'image': 'a', 'template': 'b'}", "step 1: give only one"},
        {"{'do': 'from', 'archive': '../x'}", "step 1: archive must be a SHA-256"},
        {"{'do': 'from'}, {'do': 'run', 'argv': ['']}", "step 2: argv must be"},
        {"{'do': 'from'}, {'do': 'run', 'argv': ['a\\u0000']}", "step 2: argv must be"},
        {"{'do': 'from'}, {'do': 'run'}", "step 2: argv is missing"},
        {"{'do': 'from'}, {'do': 'user', 'user': 'a', 'x': 1}", "step 2: there is no field \"x\""},
        {"{'do': 'from'}, {'do': 'env', 'vars': {'A=B': ''}}", "step 2: vars must be"},
        {"{'do': 'from'}, {'do': 'copy', 'dest': '/', 'stage': 0, 'sources': ['a']}",
         "step 2: stage must be"},
        {"{'do': 'from'}, {'do': 'copy', 'dest': '/', 'text': '', 'name': '..'}",
         "step 2: one file needs a name"},
        {"{'do': 'from'}, {'do': 'start'}, {'do': 'cmd', 'argv': []}", "step 2: start must be"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree char *text = must_format("{'source': 'test', 'steps': [%s]}", cases[i][0]);
        json_auto_t *plan = json_of(text);
        struct error err = {0};
        assert_int_equal(plan_check(plan, &err), !cases[i][1]);
        if (cases[i][1] && !text_starts(err.text, cases[i][1]))
            assert_string_equal(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_becomes_plain_lines),
        cmocka_unit_test(a_long_line_is_broken_between_characters),
        cmocka_unit_test(settings_follow_a_dockerfiles_rules),
        cmocka_unit_test(a_wrong_plan_is_refused_by_step_and_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
