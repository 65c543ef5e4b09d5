/* The body of a request for a build, with its recipe. */
#include "fuzz.h"
#include "refusals.h"

#include "api/native/build_requests.h"
#include "base/text.h"
#include "image/plan/word.h"

/* A recipe's paths and names are literal, so they come to the same whatever the variables are. */
static void expect_literal(const json_t *step, const char *key)
{
    const char *word = json_text_at(step, key);
    autobuf struct buf text = {0};
    autobuf struct buf again = {0};
    struct error err;
    if (!word)
        return;
    if (!word_expand(&text, word, NULL, &err))
        abort();
    word_quote(&again, buf_text(&text));
    if (!text_equal(buf_text(&again), word))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *body = NULL;
    autobuildrequest struct build_request request = {0};
    struct problem problem = {0};
    if (!json_parse((struct slice){data, size}, &body, &problem.why.error))
        return 0;
    bool taken = parse_build(body, &request, &problem);
    expect_taken_or_refused(taken, &problem);
    if (!taken || !json_is_object(json_object_get(body, "recipe")))
        return 0;
    const json_t *steps = json_object_get(request.order.plan, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        const char *label = json_text_at(step, "label");
        if (!label || strpbrk(label, "\r\n\033"))
            abort();
        expect_literal(step, "dest");
        expect_literal(step, "path");
        expect_literal(step, "user");
        expect_literal(step, "owner");
    }
    return 0;
}
