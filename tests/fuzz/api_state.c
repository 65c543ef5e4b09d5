/* Idle policies, the bodies of forks and checkpoints, and the filters of a list. */
#include "fuzz.h"
#include "refusals.h"

#include "api/native/idle_policy.h"
#include "api/native/state_requests.h"

/* One that is taken is stored whole, and gives times that do not overflow. */
static bool try_policy(const json_t *body, struct problem *problem)
{
    struct idle_policy policy;
    bool given = false;
    if (!parse_idle_fields(body, &policy, &given, problem) ||
        (given && !idle_policy_check(&policy, &problem->why)))
        return false;
    autosandbox struct sandbox sandbox = {.state = SANDBOX_RUNNING,
                                          .idle_policy = idle_policy_to_json(&policy)};
    idle_restart_clocks(&sandbox.clocks, INT64_C(1) << 42);
    const struct idle_policy stored = idle_policy_of(&sandbox);
    json_auto_t *before = render_idle_policy(&policy);
    json_auto_t *after = render_idle_policy(&stored);
    if (!json_equal(before, after) || idle_next_time(&sandbox) < 0)
        abort();
    return true;
}

static void try_filter(struct slice target)
{
    autofree char *text = must_strndup((const char *)target.data, target.size);
    autourl struct url url = {0};
    struct problem problem = {0};
    struct sandbox_filter filter = {0};
    if (url_parse(text, &url, &problem.why.error))
        expect_taken_or_refused(parse_filter(&url, &filter, &problem), &problem);
    names_free(&filter.labels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *body = NULL;
    struct problem problem = {0};
    try_filter((struct slice){data, size});
    if (!json_parse((struct slice){data, size}, &body, &problem.why.error))
        return 0;
    expect_taken_or_refused(try_policy(body, &problem), &problem);
    expect_taken_or_refused(parse_timeout(body, &(int64_t){0}, &problem), &problem);
    expect_taken_or_refused(parse_fork(body, &(struct fork_request){0}, &problem), &problem);
    expect_taken_or_refused(parse_checkpoint(body, &(struct checkpoint_request){0}, &problem),
                            &problem);
    expect_taken_or_refused(parse_rollback(body, &(struct rollback_request){0}, &problem),
                            &problem);
    expect_taken_or_refused(parse_periodic(body, &(struct periodic){0}, &problem), &problem);
    return 0;
}
