/* The input is a request and the three indexes, with a form feed between them. */
#include "fuzz.h"

#include "guest/module_index.h"
#include "guest/split.h"

enum {
    REQUEST_MAX_SIZE = 56 /* the kernel's MODULE_NAME_LEN */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice rest = {data, size};
    struct slice name = slice_cut(&rest, '\f');
    name.size = MIN_OF(name.size, (size_t)REQUEST_MAX_SIZE);
    autofree char *request = slice_text(name);
    struct module_index index;
    index.dependencies = slice_cut(&rest, '\f');
    index.aliases = slice_cut(&rest, '\f');
    index.soft_dependencies = rest;

    autoplan struct module_plan plan = {0};
    module_plan_make(&index, request, &plan);
    if (plan.files.count > MODULE_PLAN_MAX_FILES)
        abort();
    for (size_t i = 0; i < plan.matches.count; i++)
        if (!names_have(&plan.files, plan.matches.name[i]))
            abort();
    for (size_t i = 0; i < plan.files.count; i++)
        if (names_have(&(struct names){plan.files.name, i}, plan.files.name[i]))
            abort();
    return 0;
}
