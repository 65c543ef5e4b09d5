/* A connection to a sandbox's agent for one request, of any length. The sandbox counts as in use.
 */
#pragma once

#include "control/control.h"
#include "control/template.h"
#include "wire/files.h"

struct watch;

/* Start from {0}, and keep it in place. */
struct visit {
    struct guest_link link; /* its `fd` is for the calls of src/wire */
    struct wait wait;       /* for a request that is answered at once */
    int changed_fd;         /* an event that each change to the sandbox raises */

    /* The controller's own. */
    struct control *control;
    struct watch *watch;
    struct manifest manifest;
};

#define autovisit __attribute__((cleanup(visit_end)))
/* Leaves it ready for another control_visit. */
void visit_end(struct visit *visit);

/* Wakes the sandbox if its policy says so; otherwise as the calls of command.h. */
MUST_USE bool control_visit(struct control *control, const struct caller *caller,
                            const char *sandbox_id, struct visit *out, struct wait wait,
                            struct refusal *why);
/* The same for one that stays open, and so counts as a stream: REASON_TOO_MANY_STREAMS. */
MUST_USE bool control_visit_stream(struct control *control, const struct caller *caller,
                                   const char *sandbox_id, struct visit *out, struct wait wait,
                                   struct refusal *why);
/* A NULL `user` is the template's. The result borrows from the visit. */
struct file_place visit_place(const struct visit *visit, const char *path, const char *user);
/*
 * After a call of src/wire has failed: gives the sandbox's state if that explains it, and
 * ERR_PRECONDITION for an agent that is too old. The agent's own refusals stay. Always false.
 */
bool visit_failed(const struct visit *visit, struct refusal *why);
