#include "control/gather.h"

void operation_list_free(struct operation_list *list)
{
    free(list->operation);
}

void gather_operation(void *list, const struct operation *operation)
{
    struct operation_list *kept = list;
    kept->operation = must_realloc(kept->operation, (kept->count + 1) * sizeof(*operation));
    kept->operation[kept->count++] = *operation;
}

bool gather_sandbox_id(void *ids, const struct sandbox *sandbox)
{
    names_add(ids, sandbox->id);
    return true;
}

void gather_target_id(void *ids, const struct operation *operation)
{
    names_add(ids, operation->sandbox_id);
}
