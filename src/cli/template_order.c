#include "cli/template_order.h"

#include "base/text.h"
#include "cli/cli.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/template_job.h"
#include "image/plan/plan.h"

void template_order_free(struct template_order *order)
{
    arguments_free(&order->tags);
    policy_options_free(&order->policy);
    arguments_free(&order->profiles);
    json_decref(order->request);
    client_free(&order->client);
}

static bool add_tags(struct template_order *order, struct error *err)
{
    autonames struct names seen = {0};
    json_t *tags = json_pack("[s]", order->target.tag);
    json_object_set_new(order->request, "publish_tags", tags);
    names_add(&seen, order->target.tag);
    for (size_t i = 0; i < order->tags.count; i++) {
        autofree char *reference = must_format("%s:%s", order->target.name, order->tags.item[i]);
        struct template_reference parts;
        if (!template_parse_reference(reference, &parts, err))
            return fail_wrap(err, "--tag %s", order->tags.item[i]);
        if (!names_have(&seen, parts.tag))
            json_array_append_new(tags, json_string(parts.tag));
        names_add(&seen, parts.tag);
    }
    return true;
}

static bool add_network(struct template_order *order, struct error *err)
{
    const struct policy_options closed = {.deny = {(const char *[]){"*"}, 1}, .no_intercept = true};
    json_auto_t *policy = NULL, *profiles = json_array();
    if (!policy_options_build(&order->policy, &policy, err) ||
        !request_add_profiles(&order->profiles, profiles, err))
        return false;
    if (order->no_network && (policy || json_array_size(profiles)))
        return fail(err, ERR_INVALID, "--no-network excludes the other options of the network");
    if (order->no_network && !policy_options_build(&closed, &policy, err))
        return false;
    json_object_update_new(order->request,
                           json_pack("{s:O*,s:O*}", "network_policy", policy, "egress_profiles",
                                     json_array_size(profiles) ? profiles : NULL));
    return true;
}

bool template_order_begin(struct template_order *order, const char *reference, struct error *err)
{
    if (!template_parse_reference(reference, &order->target, err))
        return fail_wrap(err, "'%s' cannot name the template", reference);
    if (!*order->target.tag)
        return fail(err, ERR_INVALID, "a new template takes a name and a tag, not a digest");
    if (order->no_start && (order->start || order->start_image))
        return fail(err, ERR_INVALID, "--no-start excludes --start and --start-image");
    order->request = json_pack("{s:b}", "force", order->no_cache);
    return add_tags(order, err) && add_network(order, err);
}

static bool set_command(json_t *object, const char *key, const char *option, const char *text,
                        struct error *err)
{
    return (text[strspn(text, " \t\r\n")] &&
            json_object_set_new(object, key, json_pack("[sss]", "/bin/sh", "-c", text)) == 0) ||
           fail(err, ERR_INVALID, "%s takes a command, in UTF-8", option);
}

static bool add_start(const struct template_order *order, json_t *steps, struct error *err)
{
    bool has_work = order->start || order->start_image || order->ready;
    if (order->ready_timeout.given && !order->ready)
        return fail(err, ERR_INVALID, "--ready-timeout needs a command to wait for: add --ready");
    if (!has_work && !order->no_start)
        return true;
    json_t *step = json_pack("{s:s,s:s}", "do", "start", "label", has_work ? "START" : "NO START");
    json_array_append_new(steps, step);
    if (order->start_image)
        json_object_set_new(step, "image_command", json_true());
    if (order->ready_timeout.given) {
        json_int_t timeout_ms = (json_int_t)order->ready_timeout.seconds * 1000;
        if (!timeout_ms || timeout_ms > READY_MAX_MS)
            return fail(err, ERR_INVALID, "the time to get ready is from 1 to %d seconds",
                        READY_MAX_MS / 1000);
        json_object_set_new(step, "timeout_ms", json_integer(timeout_ms));
    }
    json_auto_t *app = json_object();
    if (order->start)
        json_object_set_new(step, "apps", json_pack("[O]", app));
    return (!order->start || set_command(app, "argv", "--start", order->start, err)) &&
           (!order->ready || set_command(step, "ready", "--ready", order->ready, err));
}

bool template_order_set_plan(struct template_order *order, json_t *plan, struct error *err)
{
    json_t *steps = json_object_get(plan, "steps");
    json_auto_t *resources = request_resources(&order->shape), *images = json_array();
    if (json_object_size(resources))
        json_object_set(plan, "resources", resources);
    for (size_t i = 0; i < json_array_size(steps); i++)
        json_array_append(images, json_object_get(json_array_get(steps, i), "image"));
    json_object_set(order->request, "plan", plan);
    return add_start(order, steps, err) && logins_add(&order->login, images, order->request, err);
}

static void set_amount(json_t *recipe, const char *key, uint64_t amount)
{
    if (!amount)
        return;
    if (!json_is_object(json_object_get(recipe, "build_config")))
        json_object_set_new(recipe, "build_config", json_object());
    json_object_set_new(json_object_get(recipe, "build_config"), key,
                        json_integer((json_int_t)amount));
}

bool template_order_set_recipe(struct template_order *order, json_t *recipe, struct error *err)
{
    if (order->start || order->start_image || order->no_start || order->ready ||
        order->ready_timeout.given)
        return fail(err, ERR_INVALID, "a recipe says what to start in its step set_runtime");
    set_amount(recipe, "vcpu", order->shape.vcpus);
    set_amount(recipe, "memory_bytes", (uint64_t)order->shape.memory_mib * MIB);
    set_amount(recipe, "disk_bytes", (uint64_t)order->shape.disk_mib * MIB);
    const json_t *origin = json_object_get(json_object_get(recipe, "origin"), "from_oci");
    json_auto_t *images = json_pack("[s*]", json_text_at(origin, "image"));
    json_object_set(order->request, "recipe", recipe);
    return logins_add(&order->login, images, order->request, err);
}

bool template_order_connect(struct template_order *order, struct error *err)
{
    return endpoint_find(order->state, IF_ABSENT_START, &order->client.endpoint, err);
}

int template_order_run(struct template_order *order)
{
    autotemplatejob struct template_job job = {&order->client, order->target.name};
    struct error err = {0};
    if (!interrupts_catch(&err) || !template_job_start(&job, order->request, &err))
        return cli_fail(&err);
    if (!template_job_show(&job, order->quiet ? LOG_NOWHERE : LOG_STDERR, true, &err)) {
        if (err.kind == ERR_CANCELED)
            template_job_cancel(&job);
        return interrupts_exit_status(&err, CLI_EXIT_FAILURE);
    }
    if (order->json)
        output_json(job.build);
    if (!template_job_outcome(&job, &err))
        return cli_fail(&err);
    char reference[TEMPLATE_REFERENCE_SIZE];
    template_spell_reference(reference, order->target.name, order->target.tag, "");
    if (!order->json)
        output_line(reference);
    return 0;
}
