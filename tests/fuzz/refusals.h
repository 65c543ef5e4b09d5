#pragma once

#include "api/problem.h"

/* A refusal must be a 4xx with a message. Clears `problem` for the next use. */
static inline void expect_taken_or_refused(bool taken, struct problem *problem)
{
    if (!taken && (problem_verdict(problem).status / 100 != 4 || !problem->why.error.text[0]))
        abort();
    *problem = (struct problem){0};
}
