#include "api/native/recipe.h"

#include "api/fields.h"
#include "api/native/recipe_steps.h"
#include "base/text.h"
#include "image/plan/plan.h"

#include <ctype.h>

#define DIGEST_PREFIX "sha256:"

bool parse_blob_digest(const char *text, char out[DIGEST_SIZE])
{
    if (!text_copy(out, DIGEST_SIZE,
                   text + (text_starts(text, DIGEST_PREFIX) ? strlen(DIGEST_PREFIX) : 0)))
        return false;
    for (char *at = out; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return digest_valid(out);
}

/* Rounds up to whole units. 0 leaves the default. */
static bool take_amount(const json_t *config, const char *name, json_int_t unit, json_t *resources,
                        const char *key, struct problem *problem)
{
    json_int_t amount = 0;
    if (!field_integer(config, name, &amount, problem))
        return false;
    if (amount < 0 || amount / unit >= INT32_MAX)
        return reject_field(problem, STATUS_BAD_REQUEST, name, "%s is out of range", name);
    if (amount)
        json_object_set_new(resources, key, json_integer((amount + unit - 1) / unit));
    return true;
}

static bool take_resources(const json_t *recipe, json_t *plan, struct problem *problem)
{
    static const char *const fields[] = {"vcpu", "memory_bytes", "disk_bytes", NULL};
    json_t *config = field_at(recipe, "build_config");
    json_auto_t *resources = json_object();
    if (config &&
        (!fields_only(config, "recipe.build_config", fields, problem) ||
         !take_amount(config, "recipe.build_config.vcpu", 1, resources, "vcpu", problem) ||
         !take_amount(config, "recipe.build_config.memory_bytes", MIB, resources, "memory_mib",
                      problem) ||
         !take_amount(config, "recipe.build_config.disk_bytes", MIB, resources, "disk_mib",
                      problem)))
        return false;
    if (json_object_size(resources))
        json_object_set(plan, "resources", resources);
    return true;
}

static bool take_metadata(const json_t *recipe, json_t *plan, struct problem *problem)
{
    static const char *const fields[] = {"description", NULL};
    json_t *metadata = field_at(recipe, "metadata");
    const char *description = "";
    if (!field_required(recipe, "recipe.metadata", problem) ||
        !fields_only(metadata, "recipe.metadata", fields, problem) ||
        !field_text(metadata, "recipe.metadata.description", &description, problem))
        return false;
    if (description[0])
        json_object_set_new(plan, "description", json_string(description));
    return true;
}

static bool take_steps(const json_t *recipe, json_t *plan, struct problem *problem)
{
    struct recipe_draft draft = {json_object_get(plan, "steps")};
    struct refusal *why = &problem->why;
    json_t *steps = NULL;
    if (!field_required(recipe, "recipe.origin", problem) ||
        !field_value(recipe, "recipe.steps", JSON_ARRAY, &steps, problem))
        return false;
    if (!recipe_add_origin(&draft, field_at(recipe, "origin"), problem)) {
        why->field = "recipe.origin";
        return fail_wrap(&why->error, "recipe.origin");
    }
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (json_array_size(draft.steps) >= PLAN_MAX_STEPS)
            return reject_field(problem, STATUS_BAD_REQUEST, "recipe.steps",
                                "a build has at most %d steps, with its origin", PLAN_MAX_STEPS);
        if (!recipe_add_step(&draft, json_array_get(steps, i), problem)) {
            why->field = "recipe.steps";
            return fail_wrap(&why->error, "recipe.steps[%zu]", i);
        }
    }
    if (draft.clears_runtime && !draft.has_runtime)
        json_array_append_new(draft.steps,
                              json_pack("{ss ss}", "do", "start", "label", "clear_runtime"));
    return true;
}

bool recipe_to_plan(json_t *recipe, json_t **out, struct problem *problem)
{
    static const char *const fields[] = {"metadata", "build_config", "origin", "steps", NULL};
    json_auto_t *plan = json_pack("{ss s[]}", "source", "recipe", "steps");
    if (!fields_only(recipe, "recipe", fields, problem) || !take_metadata(recipe, plan, problem) ||
        !take_resources(recipe, plan, problem) || !take_steps(recipe, plan, problem) ||
        !plan_check(plan, &problem->why.error))
        return false;
    *out = json_incref(plan);
    return true;
}
