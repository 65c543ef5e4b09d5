/* From a recipe, and from E2B's steps, to a plan. */
#include "quoted_json.h"

#include "api/e2b/build_plan.h"
#include "api/native/recipe.h"

/* The steps, without their labels. */
static json_t *bare_steps(json_t *plan)
{
    json_t *steps = json_incref(json_object_get(plan, "steps"));
    for (size_t i = 0; i < json_array_size(steps); i++)
        json_object_del(json_array_get(steps, i), "label");
    json_decref(plan);
    return steps;
}

static json_t *recipe_steps(const char *steps)
{
    autofree char *text = must_format("{'metadata':{},'origin':'from_scratch','steps':%s}", steps);
    json_auto_t *recipe = json_of(text);
    json_t *plan = NULL;
    assert_true(recipe_to_plan(recipe, &plan, &(struct problem){0}));
    return bare_steps(plan);
}

static void packages_are_arguments(void **unused)
{
    (void)unused;
    json_auto_t *steps = recipe_steps("[{'package_install':{'manager':'pip','packages':"
                                      "['a>=1','$(b); c'],'extra_args':['--pre']}}]");
    json_t *argv = json_object_get(json_array_get(steps, 1), "argv");
    assert_null(strstr(json_string_value(json_array_get(argv, 2)), "a>=1"));
    json_array_remove(argv, 2);
    assert_json(json_array_get(steps, 1),
                "{'do':'run','user':'0','argv':['/bin/sh','-c','sh','--pre','a>=1','$(b); c']}");
}

static void clear_runtime_can_come_anywhere(void **unused)
{
    (void)unused;
    json_auto_t *cleared = recipe_steps("['clear_runtime',{'user':{'name':'u'},'run':null}]");
    assert_json(cleared, "[{'do':'from'},{'do':'user','user':'u'},{'do':'start'}]");
    json_auto_t *set =
        recipe_steps("[{'clear_runtime':{}},{'set_runtime':{'apps':[{'command':['a']}]}}]");
    assert_json(set, "[{'do':'from'},{'do':'start','apps':[{'argv':['a']}]}]");
}

static bool find_upload(void *unused, const char *hash, char digest[DIGEST_SIZE])
{
    (void)unused;
    digest_bytes(digest, text_slice(hash));
    return true;
}

static json_t *e2b_steps(const char *config_text, const char *body_text)
{
    json_auto_t *config = json_of(config_text);
    json_auto_t *body = json_of(body_text);
    json_t *plan = NULL;
    const struct e2b_groundwork groundwork = {NULL, "base", config, find_upload};
    assert_true(e2b_make_plan(body, &groundwork, &plan, &(struct problem){0}));
    return bare_steps(plan);
}

static void expect_copy(const char *config, const char *pattern, const char *dest,
                        const char *wanted)
{
    autofree char *body = must_format(
        "{'steps':[{'type':'COPY','args':['%s','%s'],'filesHash':'h'}]}", pattern, dest);
    json_auto_t *steps = e2b_steps(config, body);
    json_t *step = json_array_get(steps, 1);
    json_auto_t *got = json_pack("[OOO]", json_array_get(json_object_get(step, "sources"), 0),
                                 json_object_get(step, "dest"), json_object_get(step, "owner"));
    assert_json(got, wanted);
}

static void a_copy_is_the_users_and_keeps_its_subfolders(void **unused)
{
    (void)unused;
    expect_copy("{'user':'user'}", "a", "b", "['a','/home/user/b','user']");
    expect_copy("{}", "a", "b", "['a','/root/b','0']");
    expect_copy("{'user':'u:g','workdir':'/w'}", "a", "b", "['a','b','u:g']");
    expect_copy("{}", "src/*", "/b", "['src/','/b','0']");
    expect_copy("{}", "*.json", "/b/", "['.','/b/','0']");
    expect_copy("{}", "out/*.jar", "/app.jar", "['out/*.jar','/app.jar','0']");
}

static void a_check_alone_keeps_the_origins_apps(void **unused)
{
    (void)unused;
    json_auto_t *steps = e2b_steps("{'start':{'apps':[{'argv':['a']}]}}", "{'readyCmd':'r'}");
    assert_json(json_object_get(json_array_get(steps, 1), "apps"), "[{'argv':['a']}]");
}

static void expect_origin(const char *text, const char *wanted)
{
    json_auto_t *body = json_of(text);
    autoe2borigin struct e2b_origin origin = {0};
    assert_true(e2b_parse_origin(body, &origin, &(struct problem){0}));
    json_auto_t *got = json_pack("[s? s? O?]", origin.image, origin.template_name, origin.logins);
    assert_json(got, wanted);
}

static void the_default_image_is_our_base_and_a_key_is_a_login(void **unused)
{
    (void)unused;
    expect_origin("{'fromImage':'e2bdev/base:latest'}", "[null,'base',null]");
    expect_origin("{'fromImage':'a.test/e2bdev/base'}", "['a.test/e2bdev/base',null,null]");
    expect_origin("{'fromImage':'a.test:5/b','fromImageRegistry':{'type':'gcp',"
                  "'serviceAccountJson':'{}'}}",
                  "['a.test:5/b',null,{'a.test:5':{'username':'_json_key','password':'{}'}}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packages_are_arguments),
        cmocka_unit_test(clear_runtime_can_come_anywhere),
        cmocka_unit_test(a_copy_is_the_users_and_keeps_its_subfolders),
        cmocka_unit_test(a_check_alone_keeps_the_origins_apps),
        cmocka_unit_test(the_default_image_is_our_base_and_a_key_is_a_login),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
