/* A build's `dockerfile`: the text alone, with no folder around it. */
#pragma once

#include "api/problem.h"

MUST_USE bool dockerfile_to_plan(const char *text, json_t **out, struct problem *problem);
