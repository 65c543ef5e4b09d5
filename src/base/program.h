/* Finding and running other programs, never through a shell. For single-threaded processes. */
#pragma once

#include "base/buf.h"
#include "base/wait.h"

/* Searches PATH, then the sbin folders, unless `name` has a slash. Free the result; may be NULL. */
char *program_find(const char *name);

/*
 * Runs argv[0] with no input, and kills it if `wait` ends first. Its standard output replaces
 * `output`, and the end of its standard error explains a failure; with `output` NULL both go to
 * our standard error.
 */
MUST_USE bool program_run(const char *const argv[], struct buf *output, struct wait wait,
                          struct error *err);
