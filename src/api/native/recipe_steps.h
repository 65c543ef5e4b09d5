/* The parts of a recipe, each an object with one key that says what it is. */
#pragma once

#include "api/problem.h"

struct recipe_draft {
    json_t *steps; /* of the plan */
    bool clears_runtime, has_runtime;
};

MUST_USE bool recipe_add_origin(struct recipe_draft *draft, json_t *origin,
                                struct problem *problem);
MUST_USE bool recipe_add_step(struct recipe_draft *draft, json_t *step, struct problem *problem);
