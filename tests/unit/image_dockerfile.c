/* From a Dockerfile's text to its steps. */
#include "quoted_json.h"

#include "image/dockerfile/dockerfile.h"
#include "image/plan/word.h"

static struct error err;

static bool parse(const char *text, const char *build_args, const char *target,
                  struct dockerfile *out)
{
    json_auto_t *arguments = json_of(build_args);
    const struct dockerfile_options options = {"Dockerfile", arguments, target};
    return dockerfile_parse(text_slice(text), &options, out, &err);
}

/* Without "line". */
static json_t *steps_with(const char *text, const char *build_args, const char *target)
{
    autodockerfile struct dockerfile dockerfile = {0};
    if (!parse(text, build_args, target, &dockerfile))
        assert_string_equal(err.text, "");
    for (size_t i = 0; i < json_array_size(dockerfile.steps); i++)
        assert_int_equal(json_object_del(json_array_get(dockerfile.steps, i), "line"), 0);
    return json_incref(dockerfile.steps);
}

static void assert_plan(const char *text, const char *build_args, const char *target,
                        const char *expected)
{
    json_auto_t *steps = steps_with(text, build_args, target);
    for (size_t i = 0; i < json_array_size(steps); i++)
        assert_int_equal(json_object_del(json_array_get(steps, i), "label"), 0);
    assert_json(steps, expected);
}

static json_t *last_step(const char *instructions)
{
    autofree char *text = must_format("FROM scratch\n%s", instructions);
    json_auto_t *steps = steps_with(text, "{}", NULL);
    json_t *step = json_incref(json_array_get(steps, json_array_size(steps) - 1));
    json_object_del(step, "label");
    return step;
}

static void assert_expands(const json_t *word, const char *expected)
{
    json_auto_t *variables = json_of("{'A': 'a b', 'E': ''}");
    autobuf struct buf value = {0};
    assert_true(json_is_string(word));
    assert_true(word_expand(&value, json_string_value(word), variables, &err));
    assert_string_equal(buf_text(&value), expected);
}

static void every_way_to_save_a_file_gives_the_same_steps(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "FROM busybox AS one\nRUN echo a \\\n  && echo b\nCOPY <<EOF /f\nx\n\n# y\nEOF\nCMD "
        "[\"a\"]\n",
        "\xef\xbb\xbf"
        "FROM busybox AS one\r\nRUN echo a \\\r\n  && echo b\r\nCOPY <<EOF /f\r\nx\r\n\r\n# y\r\n"
        "EOF\r\nCMD [\"a\"]",
        "FROM busybox AS one\rRUN echo a \\\r  && echo b\rCOPY <<EOF /f\rx\r\r# y\rEOF\rCMD "
        "[\"a\"]",
        "# syntax=docker/dockerfile:1\n\n  from\tbusybox  as one \nRun echo a \\ \t\n  # caf\xe9 "
        "\\\n"
        "\n  && echo b  \ncopy  <<EOF   /f\nx\n\n# y\nEOF \nlabel a=b\nexpose 80\nmaintainer me\n"
        "cmd [\"a\"]\n\n",
        "#Escape = `\nFROM busybox AS one\nRUN echo a `\n  && echo b\nCOPY <<EOF /f\nx\n\n# "
        "y\nEOF\n"
        "CMD `\n[\"a\"]`\n",
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        json_auto_t *steps = steps_with(forms[i], "{}", NULL);
        assert_json(steps, "[{'do': 'from', 'image': 'busybox', 'label': 'FROM busybox AS one'},"
                           " {'do': 'run', 'argv': ['echo a   && echo b'], 'in_shell': true,"
                           "  'label': 'RUN echo a && echo b'},"
                           " {'do': 'copy', 'name': 'EOF', 'text': 'x\\n\\n# y\\n', 'dest': '/f',"
                           "  'label': 'COPY <<EOF /f'},"
                           " {'do': 'cmd', 'argv': ['a'], 'label': 'CMD [\\\"a\\\"]'}]");
    }
}

static void values_are_unquoted_and_keep_their_variables(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"ENV X=1 Y=2", "1"},
        {"ENV X=", ""},
        {"ENV X=a=b", "a=b"},
        {"ENV X a  \"b\" $A=", "a  b a b="},
        {"ENV Y=1 X=\"a \\\"b\\\" \\n \\$A $A\"", "a \"b\" \\n $A a b"},
        {"ENV X='$A \\'", "$A \\"},
        {"ENV X=a\\ b\\\\", "a b\\"},
        {"ENV X=$A\"_\"${A}_$A_", "a b_a b_"},
        {"ENV X=${E:-\"} \"$A}${E-x}${A:+'$y'}", "} a b$y"},
        {"ENV X=$1$$${2}5$", "5$"},
        {"ENV \"X\"=#a", "#a"},
        {"ARG N=X\nENV $N=1", "1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *step = last_step(cases[i][0]);
        assert_expands(json_object_get(json_object_get(step, "vars"), "X"), cases[i][1]);
    }
}

static void a_copied_heredoc_is_expanded_unless_its_name_is_quoted(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"COPY <<F /f\n'$A' \"\\$A\" \\n \\\\ a\\\nb\nF", "'a b' \"$A\" \\n \\ ab\n"},
        {"COPY <<'F' /f\n$A \\\n${x%y}\nF", "$A \\\n${x%y}\n"},
        {"COPY <<-\"F\" /f\n\t\t$A\n \tb\n\tF", "$A\n \tb\n"},
        {"ADD --chmod=755 << \\F /f\n$A\n F\nF", "$A\n F\n"},
        {"COPY <<F /f\nF", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *step = last_step(cases[i][0]);
        assert_expands(json_object_get(step, "text"), cases[i][1]);
    }
}

static void commands_take_each_form(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"RUN [\"a\", \"$B\"]", "['a', '$B']"},
        {"RUN [ -f x ]", "['SHELL', '[ -f x ]']"},
        {"SHELL [\"bash\", \"-ec\"]", "['bash', '-ec']"},
        {"CMD a $B", "['SHELL', 'a $B']"},
        {"RUN <<E\nE", "['SHELL', '\\n']"},
        {"ENTRYPOINT [\"\"]", "[]"},
        {"RUN a \\\\", "['SHELL', 'a \\\\\\\\']"},
        {"RUN <<E\na \\\n# b\nE", "['SHELL', 'a \\\\\\n# b\\n']"},
        {"RUN a <<-A && b 3<<B>c\n\t1\n\tA\n2\nB",
         "['SHELL', 'a <<-A && b 3<<B>c\\n1\\nA\\n2\\nB']"},
        {"RUN a \" <<E\" <<<b $(( c << d ))", "['SHELL', 'a \\\" <<E\\\" <<<b $(( c << d ))']"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *step = last_step(cases[i][0]);
        if (json_is_true(json_object_get(step, "in_shell")))
            json_array_insert_new(json_object_get(step, "argv"), 0, json_string("SHELL"));
        assert_json(json_object_get(step, "argv"), cases[i][1]);
    }
    json_auto_t *step = last_step("RUN <<E\n#! /usr/bin/env -S a  b \nc\nE");
    json_t *argv = json_object_get(step, "argv");
    json_array_remove(argv, 2);
    assert_json(argv, "['/bin/sh', '-c', '#! /usr/bin/env -S a  b \\nc\\n', '/usr/bin/env', "
                      "'-S a  b']");
}

static void copies_keep_words_for_the_build_and_expand_the_contexts_sources(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"ARG S=src N\nENV T=$S/x\nCOPY --link --chown=$U:g --chmod=0750 $T ${N:-n} $D",
         "{'do': 'copy', 'context': 'copy', 'sources': ['src/x', 'n'], 'dest': '${D}/',"
         " 'owner': '${U}:g', 'mode': 488}"},
        {"ADD [\"a b\", \".\"]",
         "{'do': 'copy', 'context': 'add', 'sources': ['a b'], 'dest': './'}"},
        {"ENV S=env\nARG S=arg\nARG U\nCOPY $S$U b",
         "{'do': 'copy', 'context': 'copy', 'sources': ['arg'], 'dest': 'b'}"},
        {"ARG S=arg\nENV S=env\nCOPY $S b",
         "{'do': 'copy', 'context': 'copy', 'sources': ['env'], 'dest': 'b'}"},
        {"FROM scratch\nCOPY --from=0 $S /d",
         "{'do': 'copy', 'stage': 0, 'sources': ['${S}'], 'dest': '/d'}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_auto_t *step = last_step(cases[i][0]);
        assert_json(step, cases[i][1]);
    }
}

static void only_the_stages_that_are_needed_stay(void **state)
{
    (void)state;
    static const char text[] = "FROM --platform=linux/arm64 a AS for-arm64\n"
                               "FROM $UNSET\n"
                               "FROM --platform=$BUILDPLATFORM b AS for-amd64\n"
                               "COPY --from=tools:1 /t /t\n"
                               "FROM template:seed AS Other\n"
                               "FROM for-$TARGETARCH\n"
                               "COPY --from=3 /o /o\n"
                               "COPY --from=tools:1 /u /u\n";
    assert_plan(text, "{}", NULL,
                "[{'do': 'from', 'image': 'tools:1'}, {'do': 'from', 'image': 'b'},"
                " {'do': 'copy', 'stage': 0, 'sources': ['/t'], 'dest': '/t'},"
                " {'do': 'from', 'template': 'seed'}, {'do': 'from', 'stage': 1},"
                " {'do': 'copy', 'stage': 2, 'sources': ['/o'], 'dest': '/o'},"
                " {'do': 'copy', 'stage': 0, 'sources': ['/u'], 'dest': '/u'}]");
    assert_plan(text, "{}", "OTHER", "[{'do': 'from', 'template': 'seed'}]");
    autodockerfile struct dockerfile dockerfile = {0};
    assert_false(parse(text, "{}", "missing", &dockerfile));
    assert_string_equal(err.text, "Dockerfile: it has no stage named 'missing'");
}

static void what_is_unsupported_may_be_in_a_stage_that_is_dropped(void **state)
{
    (void)state;
    assert_plan("FROM a AS dev\nRUN --mount=type=cache,target=/x y\nENV A=${B%.*}\nCOPY $A /\n"
                "FROM b AS wanted\nFROM wanted\nHEALTHCHECK NONE\n",
                "{}", "wanted", "[{'do': 'from', 'image': 'b'}]");
}

static void arguments_have_dockers_scopes(void **state)
{
    (void)state;
    static const char text[] = "ARG V=1 W=${V}w HIDDEN=h\n"
                               "FROM a:$V AS base\n"
                               "ARG W NONE GIVEN=no\n"
                               "FROM base\n"
                               "ARG TARGETARCH LATE=$PATH\n";
    static const char given[] = "{'V': '2', 'GIVEN': '$x', 'SPARE': ''}";
    assert_plan(text, given, NULL,
                "[{'do': 'from', 'image': 'a:2'}, {'do': 'arg', 'name': 'W', 'value': '2w'},"
                " {'do': 'arg', 'name': 'GIVEN', 'value': '\\\\$x'}, {'do': 'from', 'stage': 0},"
                " {'do': 'arg', 'name': 'TARGETARCH', 'value': 'amd64'},"
                " {'do': 'arg', 'name': 'LATE', 'value': '${PATH}'}]");
    autodockerfile struct dockerfile dockerfile = {0};
    assert_true(parse(text, given, NULL, &dockerfile));
    assert_json(dockerfile.unused_args, "['SPARE']");
}

static void a_command_counts_if_the_last_stage_still_has_it(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        bool has_command;
    } cases[] = {
        {"FROM a", false},
        {"FROM a AS b\nCMD x\nFROM b", true},
        {"FROM a AS b\nCMD x\nFROM a", false},
        {"FROM a AS b\nCMD x\nFROM b\nENTRYPOINT []", false},
        {"FROM a\nCMD x\nENTRYPOINT []", true},
        {"FROM a\nCMD x\nCMD []", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autodockerfile struct dockerfile dockerfile = {0};
        assert_true(parse(cases[i].text, "{}", NULL, &dockerfile));
        assert_int_equal(dockerfile.has_command, cases[i].has_command);
    }
}

static void our_directives_may_follow_comments_and_dockers_may_not(void **state)
{
    (void)state;
    autodockerfile struct dockerfile dockerfile = {0};
    assert_true(
        parse("# About\n# escape=x\n\n#  Airlock-Ready = a=b # c \nFROM a\n# airlock-cpus=1", "{}",
              NULL, &dockerfile));
    assert_json(dockerfile.directives, "{'ready': {'value': 'a=b # c', 'line': 4}}");
}

static void errors_name_the_line_and_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"# nothing\n", ": it has no FROM"},
        {"RUN a\nFROM a", ":1: RUN comes before the first FROM"},
        {"# escape=x\nFROM a", ":1: the escape character"},
        {"# airlock-cpus=1\n# airlock-cpus=2", ":2: the directive cpus is given twice"},
        {"FROM\u00a0image", ":1: there is a no-break space"},
        {"FROM a b", ":1: FROM takes an image"},
        {"FROM a AS 1", ":1: a stage's name"},
        {"\nFROM $NONE", ":2: the image's name is empty"},
        {"FROM --platform=linux/arm64 a", ":1: sandboxes run linux/amd64"},
        {"FROM a\nRUN a \\\n b\n\n  && c", ":5: '&&' is not an instruction"},
        {"FROM a\nhealthcheck \\\n CMD x", ":2: HEALTHCHECK is not supported: give its command"},
        {"FROM a AS a\nVOLUME /x\nSTOPSIGNAL 9\nFROM a", ":2: VOLUME is not supported"},
        {"FROM a\nVOLUME /x\nFROM b\nCOPY --from=0 x y", ":2: VOLUME is not supported"},
        {"FROM a\nVOLUME /x\nRUM y\nFROM b", ":3: 'RUM' is not an instruction"},
        {"FROM a\nCOPY conf-${B:-x} /x", ":2: $B is needed before the image's variables"},
        {"FROM a\nRUN --mount=type=cache,target=/x y", ":2: RUN --mount is not supported"},
        {"FROM a\nADD --from=b x y", ":2: ADD --from is not supported"},
        {"FROM a\nCOPY --from b x y", ":2: --from needs a value"},
        {"FROM a\nCOPY --chmod=u+x a b", ":2: --chmod takes an octal mode"},
        {"FROM a\nCOPY --from=0 x y", ":2: --from=0 is not an earlier stage"},
        {"FROM a AS a\nCOPY --from=b x y\nFROM a AS b", ":2: --from=b is not an earlier stage"},
        {"FROM a\nADD https://example.com/x /x", ":2: ADD of a URL is not supported"},
        {"FROM a\nCOPY x", ":2: COPY takes a source and a destination"},
        {"FROM a\nCOPY x <<E\nE", ":2: a heredoc cannot be the destination"},
        {"FROM a\nENV B=$HOME\nCOPY $B/ /x", ":3: $B is needed before the image's variables"},
        {"FROM a\nRUN <<E\nx\n E\n", ":2: this heredoc never ends"},
        {"FROM a\nRUN [1]", ":2: a JSON array here holds only strings"},
        {"FROM a\nRUN", ":2: RUN needs an argument"},
        {"FROM a\nRUN a \\\n caf\xe9", ":3: this line is not text in UTF-8"},
        {"FROM a\nENV A", ":2: ENV takes NAME=VALUE"},
        {"FROM a\nENV A=b c", ":2: ENV takes NAME=VALUE, not 'c'"},
        {"FROM a\nENV A=\"b", ":2: a quote (\") is not closed"},
        {"FROM a\nENV A=${B%.*}", ":2: ${B%.*} is not supported"},
        {"FROM a\nWORKDIR ${B", ":2: a \"${\" has no closing brace"},
        {"FROM a\nUSER a b", ":2: USER takes one argument"},
        {"FROM a\nSHELL bash -c", ":2: SHELL takes a JSON array"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autodockerfile struct dockerfile dockerfile = {0};
        autofree char *expected = must_format("Dockerfile%s", cases[i][1]);
        assert_false(parse(cases[i][0], "{}", NULL, &dockerfile));
        err.text[strlen(expected)] = '\0';
        assert_string_equal(err.text, expected);
    }
}

static void what_repeats_is_bounded(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"FROM a\n", "FROM a\n"},           {"FROM a\n", "RUN a\n"},
        {"ARG A=x\n", "ARG A=$A$A\n"},      {"FROM a\nRUN", " <<E"},
        {"FROM a\nENV A=", "${A:-x}${A:-"}, {"FROM a\nCOPY", " a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autobuf struct buf text = {0};
        autodockerfile struct dockerfile dockerfile = {0};
        buf_append_text(&text, cases[i][0]);
        for (int count = 0; count < 600; count++)
            buf_append_text(&text, cases[i][1]);
        assert_false(parse(buf_text(&text), "{}", NULL, &dockerfile));
        assert_int_equal(err.kind, ERR_LIMIT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_save_a_file_gives_the_same_steps),
        cmocka_unit_test(values_are_unquoted_and_keep_their_variables),
        cmocka_unit_test(a_copied_heredoc_is_expanded_unless_its_name_is_quoted),
        cmocka_unit_test(commands_take_each_form),
        cmocka_unit_test(copies_keep_words_for_the_build_and_expand_the_contexts_sources),
        cmocka_unit_test(only_the_stages_that_are_needed_stay),
        cmocka_unit_test(what_is_unsupported_may_be_in_a_stage_that_is_dropped),
        cmocka_unit_test(arguments_have_dockers_scopes),
        cmocka_unit_test(a_command_counts_if_the_last_stage_still_has_it),
        cmocka_unit_test(our_directives_may_follow_comments_and_dockers_may_not),
        cmocka_unit_test(errors_name_the_line_and_the_cause),
        cmocka_unit_test(what_repeats_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
