/* A plan that passes can be taken as far as its settings, and any output makes printable lines. */
#include "fuzz.h"

#include "control/build/work.h"
#include "image/plan/plan.h"

static void check_line(void *context, const char *line)
{
    (void)context;
    if (!utf8_valid(text_slice(line)) || strpbrk(line, "\x1b\r\n"))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct line_splitter splitter = {0};
    lines_feed(&splitter, (struct slice){data, size}, check_line, NULL);
    lines_flush(&splitter, check_line, NULL);

    json_auto_t *plan = NULL;
    struct error err;
    if (!json_parse((struct slice){data, size}, &plan, &err) || !plan_check(plan, &err))
        return 0;
    const json_t *steps = json_object_get(plan, "steps");
    __attribute__((cleanup(stage_free))) struct stage stage = {0};
    stage_begin(&stage, "origin", NULL);
    for (size_t i = 0; i < json_array_size(steps); i++)
        IGNORE(stage_configure(&stage, json_array_get(steps, i), &err));
    return 0;
}
