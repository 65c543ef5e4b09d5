/* The body of an organisation's limits is refused with a 4xx, or reads back as it was set. */
#include "fuzz.h"

#include "api/native/limits.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *body = NULL;
    struct problem problem = {0};
    autolimits struct limits limits = {0};
    autolimits struct limits again = {0};
    if (!json_parse((struct slice){data, size}, &body, &problem.why.error))
        return 0;
    if (!parse_limits(body, &limits, &problem)) {
        if (problem_verdict(&problem).status / 100 != 4 || !problem.why.error.text[0])
            abort();
        return 0;
    }
    json_auto_t *shown = render_limits("org", &limits);
    if (!parse_limits(shown, &again, &problem) ||
        memcmp(&limits.quota, &again.quota, sizeof(limits.quota)) != 0 ||
        (limits.bounds != again.bounds && !json_equal(limits.bounds, again.bounds)))
        abort();
    return 0;
}
