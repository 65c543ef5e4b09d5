/* A pool's body is refused with a 4xx, or has a reference whose normal form is its own. */
#include "fuzz.h"

#include "api/native/pools.h"
#include "base/text.h"
#include "control/template.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *body = NULL;
    struct problem problem = {0};
    struct error *err = &problem.why.error;
    struct pool_request request;
    char normal[TEMPLATE_REFERENCE_SIZE], again[TEMPLATE_REFERENCE_SIZE];
    if (!json_parse((struct slice){data, size}, &body, err))
        return 0;
    bool sound = parse_pool(body, &request, &problem)
                     ? template_normal_reference(request.template_reference, "", normal, err) &&
                           template_normal_reference(normal, "", again, err) &&
                           text_equal(normal, again)
                     : problem_verdict(&problem).status / 100 == 4 && err->text[0];
    if (!sound)
        abort();
    return 0;
}
