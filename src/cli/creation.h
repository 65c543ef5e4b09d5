/* Making a sandbox, for `create` and `run`, in a way that can always be undone. */
#pragma once

#include "base/id.h"
#include "cli/client.h"
#include "cli/policy_options.h"
#include "cli/request.h"
#include "cli/variables.h"

/* Start from {0}. */
struct creation {
    const char *template_reference, *image, *name;
    struct shape_options shape;
    const char *checkpoint;
    bool disk_only;
    struct duration_option idle_timeout, max_lifetime, queue;
    const char *idle_action;
    struct arguments labels;
    struct variable_options variables;
    struct policy_options policy;
    struct arguments profiles;

    json_t *request;
    char key[ID_SIZE];
    char sandbox_id[ID_SIZE]; /* once the server has said */
    bool refused, lacked_room;
    int64_t queue_ends_ms;
};

/* Rows for a command's table of options. */
#define CREATION_OPTIONS(c)                                                                        \
    {"template", 't', "NAME", "start from this template (default: seed)",                          \
     .text = &(c)->template_reference},                                                            \
        {"image", 0, "IMAGE", "or from this image, pulled on first use", .text = &(c)->image},     \
        {"name", 0, "NAME", "name the sandbox", .text = &(c)->name},                               \
        {"label", 'l', "KEY=VALUE", "add to the sandbox's metadata", .list = &(c)->labels},        \
        SHAPE_OPTIONS(&(c)->shape),                                                                \
        {"from", 0, "CHECKPOINT", "start from this checkpoint instead", .text = &(c)->checkpoint}, \
        {"disk-only", 0, NULL, "boot the checkpoint's disk, without its memory",                   \
         .flag = &(c)->disk_only},                                                                 \
        {"idle-timeout", 0, "TIME", "act after this long without access; 0 is never",              \
         .duration = &(c)->idle_timeout},                                                          \
        {"idle-action", 0, "ACTION", "suspend, until the next access (default), or delete",        \
         .text = &(c)->idle_action},                                                               \
        {"max-lifetime", 0, "TIME", "delete it after this long, whatever it does",                 \
         .duration = &(c)->max_lifetime},                                                          \
        {"queue", 0, "TIME", "wait this long for room, if the host is full",                       \
         .duration = &(c)->queue},                                                                 \
        VARIABLE_OPTIONS(&(c)->variables), POLICY_OPTIONS(&(c)->policy),                           \
    {                                                                                              \
        "profile", 0, "NAME", "add one of the server's egress profiles", .list = &(c)->profiles    \
    }

#define autocreation __attribute__((cleanup(creation_free)))
void creation_free(struct creation *creation);

/* Turns the options into the request. Needs no server. */
MUST_USE bool creation_prepare(struct creation *creation, struct error *err);
/* After that: whether it would make the same sandbox as no options would. */
bool creation_is_plain(const struct creation *creation);
/* Finds the checkpoint, or pulls the image if it is new. Leaves no connection open. */
MUST_USE bool creation_find_origin(struct creation *creation, struct client *client,
                                   struct error *err);
/* Returns once the sandbox runs. */
MUST_USE bool creation_perform(struct creation *creation, struct client *client, struct error *err);
/*
 * After that has failed: true once it is time for another attempt, which has a new key. Leaves no
 * connection open.
 */
MUST_USE bool creation_requeue(struct creation *creation, struct client *client, struct error *err);
/* Deletes the sandbox, however far creation_perform came. Reports a failure itself. */
bool creation_undo(struct creation *creation, struct client *client);
