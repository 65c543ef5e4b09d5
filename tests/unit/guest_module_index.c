#include "unit.h"

#include "base/text.h"
#include "guest/module_index.h"

static const char dependencies[] = "net/llc.ko:\n"
                                   "net/stp.ko: net/llc.ko\n"
                                   "net/bridge.ko: net/stp.ko net/llc.ko\n"
                                   "net/br_netfilter.ko: net/bridge.ko net/stp.ko net/llc.ko\n"
                                   "crc-fast.ko:\n"
                                   "crc_plain.ko:\n"
                                   "libcrc.ko:\n"
                                   "nat.ko: libcrc.ko\n"
                                   "hen.ko:\n"
                                   "egg.ko:";
static const char aliases[] = "# Aliases extracted from modules themselves.\n"
                              "alias rtnl-link-bridge bridge\n"
                              "alias block-major-[6-8]-* llc\n"
                              "alias crc crc_fast\n"
                              "alias crc crc_plain\n"
                              "alias llc bridge\n"
                              "alias orphan missing\n";
static const char soft_dependencies[] = "softdep libcrc nat\n"
                                        "softdep libcrc pre: crc missing post: llc\n"
                                        "softdep hen pre: egg\n"
                                        "softdep egg pre: hen\n";

/* `expected` has a star after each match. */
static void assert_plan(const char *request, const char *expected)
{
    const struct module_index index = {text_slice(dependencies), text_slice(aliases),
                                       text_slice(soft_dependencies)};
    autoplan struct module_plan plan = {0};
    module_plan_make(&index, request, &plan);
    autobuf struct buf found = {0};
    for (size_t i = 0; i < plan.files.count; i++)
        buf_printf(&found, "%s%s%s", i ? " " : "", plan.files.name[i],
                   names_have(&plan.matches, plan.files.name[i]) ? "*" : "");
    assert_string_equal(buf_text(&found), expected);
}

static void a_module_comes_after_those_it_needs(void **state)
{
    (void)state;
    assert_plan("br-netfilter", "net/llc.ko net/stp.ko net/bridge.ko net/br_netfilter.ko*");
    assert_plan("crc_fast", "crc-fast.ko*");
}

static void an_alias_is_a_pattern_for_any_number_of_modules(void **state)
{
    (void)state;
    assert_plan("rtnl_link-bridge", "net/llc.ko net/stp.ko net/bridge.ko*");
    assert_plan("block-major-7-0", "net/llc.ko*");
    assert_plan("crc", "crc-fast.ko* crc_plain.ko*");
    assert_plan("llc", "net/llc.ko*");
}

static void soft_dependencies_surround_their_module(void **state)
{
    (void)state;
    assert_plan("nat", "crc-fast.ko crc_plain.ko libcrc.ko net/llc.ko nat.ko*");
    assert_plan("hen", "egg.ko hen.ko*");
}

static void other_requests_load_nothing(void **state)
{
    (void)state;
    const char *const requests[] = {"", "*", "br", "net/llc", "orphan", "block-major-9-0"};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        assert_plan(requests[i], "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_module_comes_after_those_it_needs),
        cmocka_unit_test(an_alias_is_a_pattern_for_any_number_of_modules),
        cmocka_unit_test(soft_dependencies_surround_their_module),
        cmocka_unit_test(other_requests_load_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
