#include "unit.h"

#include "node/host.h"
#include "node/jail/root.h"

#include <string.h>

static void a_cpu_may_gain_features_but_not_lose_them(void **unused)
{
    (void)unused;
    char own[HOST_TEXT_SIZE];
    host_cpu_features(own);
    assert_true(host_features_cover(own, own));
    assert_false(host_features_cover("", own));
    assert_true(host_features_cover("0f3", "0a1"));
    assert_true(host_features_cover("0f3", ""));
    assert_false(host_features_cover("0f3", "0f4"));
    assert_false(host_features_cover("0f3", "0f31"));
}

static void a_replaced_firecracker_is_not_run(void **unused)
{
    (void)unused;
    char path[] = "/tmp/airlock-unit-XXXXXX";
    autoclose int program = mkstemp(path);
    assert_true(program >= 0);
    struct root_plan plan = {0};
    struct error err = {0};
    assert_true(root_plan_make(&firecracker_driver, path, &plan, &err));
    assert_true(root_plan_check(&plan, &firecracker_driver, &err));

    assert_true(file_write_at(program, "newer", strlen("newer"), 0, &err));
    assert_true(root_plan_check(&plan, &qemu_kvm_driver, &err));
    assert_false(root_plan_check(&plan, &firecracker_driver, &err));
    assert_non_null(strstr(err.text, "restart the server"));
    root_plan_free(&plan);
    unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cpu_may_gain_features_but_not_lose_them),
        cmocka_unit_test(a_replaced_firecracker_is_not_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
