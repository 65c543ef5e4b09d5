/* Who a command runs as, where, and with which variables. */
#include "unit.h"

#include "base/text.h"
#include "guest/command.h"
#include "guest/hostname.h"
#include "guest/login_path.h"

#define PACKED(text) ((struct slice){(const uint8_t *)(text), sizeof(text)})

static const char passwd[] = "# a comment\n\nbroken\nroot:x:0:0:root:/root:/bin/sh\n"
                             "keeps:x:4294967295:1::/:\n"
                             "user:x:1000:100::/home/user\r\nhomeless:x:5:6:::";
static const char group[] = "users:x:100:user\nsudo:x:27:other,user\r\nstaff:x:50:user2\n";

static void finds_accounts(void **state)
{
    (void)state;
    const struct {
        const char *user, *passwd, *expected;
    } cases[] = {
        {"user", passwd, "user 1000 /home/user 100 27"},
        {"1000", passwd, "user 1000 /home/user 100 27"},
        {"user:staff", passwd, "user 1000 /home/user 50"},
        {"user:9", passwd, "user 1000 /home/user 9"},
        {"homeless", passwd, "homeless 5 / 6"},
        {"1234", passwd, "1234 1234 / 0"},
        {"", passwd, "root 0 /root 0"},
        {"root:root", "", "root 0 /root 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autoaccount struct account account = {0};
        struct error err;
        assert_true(account_find(cases[i].user, text_slice(cases[i].passwd), text_slice(group),
                                 &account, &err));
        autobuf struct buf found = {0};
        buf_printf(&found, "%s %u %s", account.name, account.uid, account.home);
        for (size_t j = 0; j < account.group_count; j++)
            buf_printf(&found, " %u", account.groups[j]);
        assert_string_equal(buf_text(&found), cases[i].expected);
        assert_int_equal(account.gid, account.groups[0]);
    }
}

static void refuses_unknown_accounts(void **state)
{
    (void)state;
    const char *const users[] = {"use", "user:none", "keeps", "4294967295", "4294967296", "-1"};
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        autoaccount struct account account = {0};
        struct error err;
        assert_false(account_find(users[i], text_slice(passwd), text_slice(group), &account, &err));
        assert_int_equal(err.kind, ERR_INVALID);
        assert_int_equal(err.sys, EUSERS);
    }
}

static const struct account user = {.name = "user", .home = "/home/user"};

static void the_last_variable_wins(void **state)
{
    (void)state;
    const struct command command = {.env = PACKED("A=1\0PATH=/x\0AB=2\0A=a=b\0HOME=")};
    const char *const expected[] = {"PATH=/x",      "HOME=", "USER=user",
                                    "LOGNAME=user", "A=a=b", "AB=2"};
    autonames struct names variables = {0};
    command_environment(&command, &user, &variables);
    assert_int_equal(variables.count, COUNT_OF(expected));
    for (size_t i = 0; i < variables.count; i++)
        assert_string_equal(variables.name[i], expected[i]);
}

static void folders_start_at_home(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", "/home/user"},    {"~", "/home/user"},     {"~/a", "/home/user/a"},
        {"a", "/home/user/a"}, {"~a", "/home/user/~a"}, {"/a", "/a"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree char *folder =
            command_folder(&(struct command){.cwd = text_slice(cases[i][0])}, &user);
        assert_string_equal(folder, cases[i][1]);
    }
}

static bool parses(struct slice argv, struct slice env)
{
    autobuf struct buf fields = {0};
    wire_put_bytes(&fields, AGENT_TAG_ARGV, argv);
    wire_put_bytes(&fields, AGENT_TAG_ENV, env);
    struct command command;
    struct error err;
    return command_parse(&(struct wire_message){AGENT_ATTACH, buf_slice(&fields)}, &command, &err);
}

static void refuses_malformed_commands(void **state)
{
    (void)state;
    assert_true(parses(PACKED("ls\0"), PACKED("A=")));
    assert_false(parses(PACKED(""), PACKED("A=")));
    assert_false(parses(text_slice("ls"), PACKED("A=")));
    assert_false(parses(PACKED("ls"), text_slice("A=")));
    assert_false(parses(PACKED("ls"), PACKED("A")));
    assert_false(parses(PACKED("ls"), PACKED("=a")));
}

static void renaming_keeps_other_hosts(void **state)
{
    (void)state;
    autobuf struct buf hosts = {0};
    hosts_rename(&hosts, text_slice("127.0.1.1\told\n127.0.1.1\tolder\n10.0.0.1 db.test"), "old",
                 "new");
    assert_string_equal(buf_text(&hosts), "127.0.1.1\tolder\n10.0.0.1 db.test\n127.0.1.1\tnew\n");
}

static void knows_a_login_shell(void **state)
{
    (void)state;
    assert_true(is_login_shell(PACKED("/bin/bash\0-l\0-c\0true")));
    assert_true(is_login_shell(PACKED("sh\0-elc\0true")));
    assert_true(is_login_shell(PACKED("bash\0--login")));
    assert_true(is_login_shell(PACKED("bash\0-o\0pipefail\0-l")));
    assert_false(is_login_shell(PACKED("bash\0-c\0ls\0-l")));
    assert_false(is_login_shell(PACKED("bash\0--noprofile\0-l")));
    assert_false(is_login_shell(PACKED("bash\0--help\0\0-l")));
    assert_false(is_login_shell(PACKED("ls\0-l")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_accounts),
        cmocka_unit_test(refuses_unknown_accounts),
        cmocka_unit_test(the_last_variable_wins),
        cmocka_unit_test(folders_start_at_home),
        cmocka_unit_test(refuses_malformed_commands),
        cmocka_unit_test(renaming_keeps_other_hosts),
        cmocka_unit_test(knows_a_login_shell),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
