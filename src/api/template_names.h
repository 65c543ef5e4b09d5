/* Templates and E2B's named snapshots share one set of names, so that neither hides the other. */
#pragma once

#include "api/problem.h"
#include "control/control.h"

/* A 409 if a snapshot has this name, or this id, with whatever tag. */
MUST_USE bool check_template_name_free(struct control *control, const struct caller *caller,
                                       const char *name, struct problem *problem);
