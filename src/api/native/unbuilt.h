/*
 * Create fields for features that Airlock does not have. A client that sends one counts on its
 * effect, so only a value that describes what happens anyway is accepted.
 */
#pragma once

#include "api/native/problem.h"

MUST_USE bool refuse_unbuilt(const json_t *body, struct problem *problem);
