/* Which files a request for a kernel module stands for, by the indexes that depmod writes. */
#pragma once

#include "base/file.h"

/* The text of modules.dep, modules.alias and modules.softdep. */
struct module_index {
    struct slice dependencies, aliases, soft_dependencies;
};

enum {
    MODULE_PLAN_MAX_FILES = 128
};

/* Paths as modules.dep has them. */
struct module_plan {
    struct names files;   /* in the order of loading */
    struct names matches; /* those of `files` that the request named; one of them is enough */
};

#define autoplan __attribute__((cleanup(module_plan_free)))
/* `request` is a module's name or an alias, in which '-' and '_' are the same. */
void module_plan_make(const struct module_index *index, const char *request,
                      struct module_plan *out);
void module_plan_free(struct module_plan *plan);
