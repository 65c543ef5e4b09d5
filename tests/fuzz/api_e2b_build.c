/* The body that starts an E2B build. Each step of its plan has the name that clients give it. */
#include "fuzz.h"
#include "refusals.h"

#include "api/e2b/build_plan.h"
#include "api/e2b/releases.h"
#include "base/text.h"

static bool find_upload(void *unused, const char *hash, char digest[DIGEST_SIZE])
{
    (void)unused;
    digest_bytes(digest, text_slice(hash));
    return true;
}

static void expect_name(const json_t *plan, size_t number, const char *wanted)
{
    char name[E2B_STEP_NAME_SIZE];
    e2b_step_name(plan, (int64_t)number, name);
    if (!text_equal(name, wanted))
        abort();
}

static bool try_start(const json_t *body, struct problem *problem)
{
    autoe2borigin struct e2b_origin origin = {0};
    json_auto_t *config = json_pack("{ss}", "user", "user");
    json_auto_t *plan = NULL;
    if (!e2b_parse_origin(body, &origin, problem))
        return problem->status == STATUS_NOT_SUPPORTED;
    const struct e2b_groundwork groundwork = {origin.image, "base", origin.image ? NULL : config,
                                              find_upload};
    if (!e2b_make_plan(body, &groundwork, &plan, problem))
        return false;
    size_t first = origin.image ? 4 : 1, sent = json_array_size(json_object_get(body, "steps"));
    expect_name(plan, first, "base");
    for (size_t i = 1; i <= sent; i++) {
        autofree char *wanted = must_format("%zu", i);
        expect_name(plan, first + i, wanted);
    }
    if (json_array_size(json_object_get(plan, "steps")) > first + sent)
        expect_name(plan, first + sent + 1, "finalize");
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *body = NULL;
    json_auto_t *tags = json_array();
    struct problem problem = {0};
    if (!json_parse((struct slice){data, size}, &body, &problem.why.error))
        return 0;
    expect_taken_or_refused(try_start(body, &problem), &problem);
    expect_taken_or_refused(e2b_parse_tags(body, "default", tags, &problem), &problem);
    return 0;
}
