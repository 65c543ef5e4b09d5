/* /run is memory, but servers expect to find there what their packages made. */
#pragma once

#include "base/error.h"

/* Copies folders, links, pipes and small files from the folder `from` into the folder `path`. */
MUST_USE bool run_folder_fill(int from, const char *path, struct error *err);
