/* Making a sandbox, for `create` and `run`, in a way that can always be undone. */
#pragma once

#include "base/id.h"
#include "cli/client.h"
#include "cli/policy_options.h"
#include "cli/variables.h"
#include "node/node.h"

/* Start from {0}. */
struct creation {
    const char *template_reference, *name;
    uint32_t vcpus, memory_mib, disk_mib;
    struct arguments labels;
    struct variable_options variables;
    struct policy_options policy;
    struct arguments profiles;

    json_t *request;
    char key[ID_SIZE];
    char sandbox_id[ID_SIZE]; /* once the server has said */
    bool refused;
};

/* Rows for a command's table of options. The server has the last word on limits. */
#define CREATION_OPTIONS(c)                                                                        \
    {"template", 't', "NAME", "start from this template (default: seed)",                          \
     .text = &(c)->template_reference},                                                            \
        {"name", 0, "NAME", "name the sandbox", .text = &(c)->name},                               \
        {"label", 'l', "KEY=VALUE", "add to the sandbox's metadata", .list = &(c)->labels},        \
        {"cpus", 0, "N", "virtual CPUs", .number = &(c)->vcpus, .min = 1, .max = VCPUS_MAX},       \
        {"memory", 'm',       "SIZE", "memory, such as 512m or 2g", .mebibytes = &(c)->memory_mib, \
         .min = 1, .max = MIB},                                                                    \
        {"disk",   0,         "SIZE", "writable disk, such as 10g", .mebibytes = &(c)->disk_mib,   \
         .min = 1, .max = MIB},                                                                    \
        VARIABLE_OPTIONS(&(c)->variables), POLICY_OPTIONS(&(c)->policy),                           \
    {                                                                                              \
        "profile", 0, "NAME", "add one of the server's egress profiles", .list = &(c)->profiles    \
    }

#define autocreation __attribute__((cleanup(creation_free)))
void creation_free(struct creation *creation);

/* Turns the options into the request. Needs no server. */
MUST_USE bool creation_prepare(struct creation *creation, struct error *err);
/* Returns once the sandbox runs. */
MUST_USE bool creation_perform(struct creation *creation, struct client *client, struct error *err);
/* Deletes the sandbox, however far creation_perform came. Reports a failure itself. */
bool creation_undo(struct creation *creation, struct client *client);
