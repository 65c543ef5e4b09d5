/* Options that several commands have, as parts of a request. */
#pragma once

#include "base/json.h"
#include "cli/options.h"
#include "node/node.h"

/* 0 leaves it to the server. */
struct shape_options {
    uint32_t vcpus, memory_mib, disk_mib;
};

/* Rows for a command's table of options. The server has the last word on limits. */
#define SHAPE_OPTIONS(s)                                                                           \
    {"cpus", 0, "N", "virtual CPUs", .number = &(s)->vcpus, .min = 1, .max = VCPUS_MAX},           \
        {"memory", 'm',       "SIZE", "memory, such as 512m or 2g", .mebibytes = &(s)->memory_mib, \
         .min = 1, .max = MIB},                                                                    \
    {                                                                                              \
        "disk", 0, "SIZE", "writable disk, such as 10g", .mebibytes = &(s)->disk_mib, .min = 1,    \
                                                         .max = MIB                                \
    }

json_t *request_resources(const struct shape_options *shape);
MUST_USE bool request_add_labels(const struct arguments *labels, json_t *metadata,
                                 struct error *err);
MUST_USE bool request_add_profiles(const struct arguments *profiles, json_t *array,
                                   struct error *err);
/* Sets nothing for 0. */
void request_set_seconds(json_t *request, const char *key, uint32_t seconds);
/* Sets nothing for NULL. */
MUST_USE bool request_set_text(json_t *request, const char *key, const char *text,
                               struct error *err);
