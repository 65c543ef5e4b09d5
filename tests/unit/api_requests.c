#include "unit.h"

#include "api/cursor.h"
#include "api/duration.h"
#include "api/native/requests.h"
#include "base/text.h"
#include "control/template.h"

static void durations(void **unused)
{
    (void)unused;
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {
        {"1s", 1000},
        {"1.5m", 90000},
        {"007h", 25200000},
        {"0.000000001s", 1},
        {"0.00000000005m", 1},
        {"999999999d", 86399999913600000},
        {"1.000000000000000000000d", 86400000},
    };
    static const char *const bad[] = {
        "",      "s",   "1",    "0s",          "0.0h",          "500ms",
        "1h30m", "-1s", "+1s",  "1.s",         ".5s",           "1 s",
        " 1s",   "1S",  "1e3s", "1000000000s", "0.0000000001s", "1.0000000000000000000000d",
    };
    uint64_t ms = 0;
    struct error err = {0};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(duration_parse(good[i].text, &ms, &err));
        assert_int_equal(ms, good[i].ms);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(duration_parse(bad[i], &ms, &err));
}

static void template_references(void **unused)
{
    (void)unused;
    struct template_reference parts;
    struct error err = {0};
    assert_true(template_parse_reference("...", &parts, &err));
    assert_string_equal(parts.tag, "latest");
    assert_true(template_parse_reference("a.B-c:_1.x", &parts, &err));
    assert_string_equal(parts.name, "a.B-c");
    assert_string_equal(parts.tag, "_1.x");
    assert_true(template_parse_reference("a@sha256:0123456789ab", &parts, &err));
    assert_string_equal(parts.digest_prefix, "0123456789ab");
    assert_string_equal(parts.tag, "");

    static const char *const bad[] = {
        "",
        ".",
        "..",
        ":a",
        "a:",
        "a:.b",
        "a:-b",
        "a:b:c",
        "a/b",
        "a b",
        "a@",
        "a@md5:0123456789ab",
        "a@sha256:0123456789a",
        "a@sha256:0123456789AB",
        "a:b@sha256:0123456789ab",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(template_parse_reference(bad[i], &parts, &err));

    autofree char *longest = must_format("%0255d:%0128d", 0, 0);
    autofree char *long_name = must_format("%0256d", 0);
    autofree char *long_tag = must_format("a:%0129d", 0);
    autofree char *long_digest = must_format("a@sha256:%065d", 0);
    assert_true(template_parse_reference(longest, &parts, &err));
    assert_false(template_parse_reference(long_name, &parts, &err) ||
                 template_parse_reference(long_tag, &parts, &err) ||
                 template_parse_reference(long_digest, &parts, &err));
}

static void a_cursor_fits_one_list_and_survives_no_edit(void **unused)
{
    (void)unused;
    static const char original[] = "\xfb\xff\xfe?";
    autobuf struct buf cursor = {0};
    char key[ID_SIZE];
    struct error err = {0};
    cursor_encode(&cursor, "list", original);
    assert_true(text_starts(buf_text(&cursor), "pc1_-__-Pw."));
    assert_true(cursor_decode(buf_text(&cursor), "list", key, sizeof(key), &err));
    assert_string_equal(key, original);
    assert_false(cursor_decode(buf_text(&cursor), "other", key, sizeof(key), &err));
    assert_false(cursor_decode(buf_text(&cursor), "list", key, strlen(original), &err));
    for (size_t i = 0; i < cursor.size; i++) {
        cursor.data[i] ^= 1;
        assert_false(cursor_decode(buf_text(&cursor), "list", key, sizeof(key), &err));
        cursor.data[i] ^= 1;
    }
}

/* Single quotes stand for double ones. */
static int status_of_create(const char *fields)
{
    autofree char *text = must_format("{'template':'seed',%s}", fields);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_auto_t *body = NULL;
    struct problem problem = {0};
    struct sandbox_request request;
    assert_true(json_parse(text_slice(text), &body, &problem.why.error));
    return parse_create(body, &request, &(struct idle_policy){0}, &problem)
               ? 0
               : problem_verdict(&problem).status;
}

static void optional_fields_of_a_create(void **unused)
{
    (void)unused;
    static const struct {
        const char *fields;
        int status;
    } cases[] = {
        {"'network_policy':null,'volume_mounts':[],'auto_lifecycle':{},'idle_timeout':null", 0},
        {"'auto_lifecycle':{'wake':{'on':[]},'stages':[]}", 0},
        {"'network_policy':{'egress':{'default_action':'deny','deny':[{'ip':'192.0.2.1'}]}}", 0},
        {"'network_policy':{'egress':{'default_action':'allow'}}", 0},
        {"'network_policy':{'egress':{'default_action':'deny','allow':[{'domain':'a b'}]}}", 400},
        {"'network_policy':{'egress':{'default_action':'deny'},'tls_interception':'on'}", 0},
        {"'network_policy':{'egress':{'default_action':'deny','alow':[]}}", 422},
        {"'network_policy':{}", 422},
        {"'volume_mounts':[{'mount':'/data'}]", 400},
        {"'auto_lifecycle':{'wake':{'on':['access']}}", 0},
        {"'idle_timeout':'5m'", 0},
        {"'idle_timeout':300", 422},
        {"'idle_action':'delete'", 400},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(status_of_create(cases[i].fields), cases[i].status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations),
        cmocka_unit_test(template_references),
        cmocka_unit_test(a_cursor_fits_one_list_and_survives_no_edit),
        cmocka_unit_test(optional_fields_of_a_create),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
