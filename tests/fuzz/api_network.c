/* The bodies of updates and secrets, and a decision log as a hostile gateway might fill it. */
#include "fuzz.h"
#include "refusals.h"

#include "api/native/network_requests.h"
#include "api/native/state_requests.h"
#include "control/egress.h"
#include "control/suggestion.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *body = NULL, *hosts = NULL, *suggestion = NULL;
    struct problem problem = {0};
    if (!json_parse((struct slice){data, size}, &body, &problem.why.error))
        return 0;
    struct sandbox_update update;
    struct secret_request secret;
    expect_taken_or_refused(parse_update(body, &update, &(struct idle_policy){0}, &problem),
                            &problem);
    expect_taken_or_refused(parse_rotation(body, &secret, &problem), &problem);
    expect_taken_or_refused(parse_new_secret(body, &secret, &problem) &&
                                egress_normal_hosts(secret.hosts, &hosts, &problem.why),
                            &problem);
    if (!suggest_policy(NULL, body, true, &suggestion, &problem.why.error))
        abort();
    return 0;
}
