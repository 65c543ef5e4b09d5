/* The bodies, names and query values of E2B's management API. */
#include "fuzz.h"
#include "refusals.h"

#include "api/e2b/errors.h"
#include "api/e2b/objects.h"
#include "api/e2b/requests.h"
#include "base/clock.h"
#include "base/text.h"
#include "control/deadline.h"

/* One that is taken has a deadline that does not overflow, and a host that is fit for a header. */
static bool try_create(const json_t *body, struct problem *problem)
{
    struct e2b_creation creation;
    if (!e2b_parse_create(body, E2B_TIMEOUT_MS, &creation, problem))
        return problem->status == STATUS_NOT_SUPPORTED;
    const int64_t now = INT64_C(1) << 42;
    struct sandbox sandbox = {.state = SANDBOX_RUNNING, .deadline = creation.request.deadline};
    deadline_follow(&sandbox, SANDBOX_CREATING, now);
    if (deadline_next(&sandbox, &(enum verb){0}) <= now || strpbrk(creation.ingress.host, "\r\n /"))
        abort();
    return true;
}

static void try_time(const char *text)
{
    int64_t time = 0, again = 0;
    char spelt[TIMESTAMP_SIZE];
    if (!clock_parse(text, &time) || time < 0 || time > INT64_C(1) << 47)
        return;
    clock_format(spelt, time);
    if (!clock_parse(spelt, &again) || again != time)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = must_strndup((const char *)data, size);
    json_auto_t *body = NULL;
    json_auto_t *metadata = NULL;
    struct problem problem = {0};
    struct e2b_name name;
    try_time(text);
    expect_taken_or_refused(e2b_parse_metadata(text, &metadata, &problem), &problem);
    expect_taken_or_refused(e2b_parse_name(text, &name, &problem), &problem);

    error_set(&problem.why.error, ERR_INVALID, "%s", text);
    problem.why.field = "env";
    json_auto_t *error = e2b_render_error(STATUS_BAD_REQUEST, &problem.why);
    if (!json_text_at(error, "message"))
        abort();
    problem = (struct problem){0};
    if (json_parse((struct slice){data, size}, &body, &problem.why.error))
        expect_taken_or_refused(try_create(body, &problem), &problem);
    return 0;
}
