/* /run is memory, but servers expect to find there what their packages made. */
#pragma once

#include "base/error.h"

/* Where a build has that memory, so that its steps write to the image's own /run. */
#define RUN_FOLDER_ASIDE "/dev/.run"

/* Copies folders, links, pipes and small files from the folder `from` into the folder `path`. */
MUST_USE bool run_folder_fill(int from, const char *path, struct error *err);
/* Moves the memory to RUN_FOLDER_ASIDE. Can be repeated. */
MUST_USE bool run_folder_set_aside(struct error *err);
