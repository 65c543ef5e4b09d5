/* Visitors that keep what the store lists, for work that cannot be done during the listing. */
#pragma once

#include "store/store.h"

/* Start from {0}. */
struct operation_list {
    struct operation *operation;
    size_t count;
};

#define autooperations __attribute__((cleanup(operation_list_free)))
void operation_list_free(struct operation_list *list);

/* Into a struct operation_list. */
void gather_operation(void *list, const struct operation *operation);
/* These two into a struct names. */
bool gather_sandbox_id(void *ids, const struct sandbox *sandbox);
void gather_target_id(void *ids, const struct operation *operation);
