/* E2B's outbound settings. What is taken reads back as settings that give the same policy. */
#include "fuzz.h"

#include "api/e2b/call.h"
#include "api/e2b/network_form.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *network = NULL, *policy = NULL, *again = NULL;
    struct problem problem = {0};
    if (!json_parse((struct slice){data, size}, &network, &problem.why.error))
        return 0;
    if (!e2b_parse_network(network, size % 2, &policy, &problem)) {
        int status = problem_verdict(&problem).status;
        if ((status / 100 != 4 && problem.status != STATUS_NOT_SUPPORTED) ||
            !problem.why.error.text[0] || !utf8_valid(text_slice(problem.why.error.text)))
            abort();
        return 0;
    }
    json_auto_t *echo = e2b_render_network(policy);
    if (!e2b_parse_network(echo, e2b_has_internet(policy), &again, &problem) ||
        !json_equal(again, policy))
        abort();
    return 0;
}
