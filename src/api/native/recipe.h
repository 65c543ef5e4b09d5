/* From SPACE's recipe to a plan. No I/O. docs/recipes.md describes a recipe. */
#pragma once

#include "api/problem.h"
#include "base/digest.h"

/* Strict. The plan is a new object that plan_check takes. */
MUST_USE bool recipe_to_plan(json_t *recipe, json_t **out, struct problem *problem);
/* 64 hex digits in either case, with or without "sha256:". */
MUST_USE bool parse_blob_digest(const char *text, char out[DIGEST_SIZE]);
