/* A sandbox that lasts for one command. */
#pragma once

#include "cli/creation.h"
#include "cli/remote.h"

/* Both must be prepared. Starts a local server if need be; otherwise as remote_run. */
int throwaway_run(const char *state, struct creation *creation, struct remote *remote);
